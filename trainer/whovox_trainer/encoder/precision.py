"""The device that PyTorch trains on, and its floating-point precision."""

import torch


def select_device() -> torch.device:
    """Return a CUDA GPU if there is one, or else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def use_mixed_precision(device: torch.device) -> torch.autocast:
    """Return a context with bfloat16 if the hardware has it. Emulation is slower than float32."""
    if device.type == "cpu":
        is_native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    else:
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=is_native, cache_enabled=False)
