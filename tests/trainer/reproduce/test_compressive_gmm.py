"""The figures of the compressive GMM paper, with a minimal protocol."""

import csv

import pytest

from whovox_trainer import plotting
from whovox_trainer.reproduce.compressive_gmm import figures, protocol

MINIMAL_PROTOCOL = protocol.Protocol(
    run_count=1,
    point_count=10_000,
    size_ratios=(1, 8),
    figure3_point_counts=(1000, 20_000),
    figure4_point_counts=(500, 20_000),
    figure4_component_counts=(5,),
    figure5_component_counts=(5,),
    ubm_component_count=4,
    ubm_frequency_counts=(500,),
    max_speaker_count=4,
)


@pytest.mark.slow
def test_compressive_gmm_figures_show_published_trends(
    run_cli, shared_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr(protocol, "QUICK_PROTOCOL", MINIMAL_PROTOCOL)
    corpus = shared_directory / "speech/train/librispeech"
    result = run_cli("reproduce", "compressive-gmm", "-o", tmp_path, "--corpus", corpus, "--quick")
    assert result.status == 0, result.stderr

    def read_column(figure_number, name, **conditions):
        assert (tmp_path / f"figure{figure_number}.png").read_bytes().startswith(b"\x89PNG")
        rows = csv.DictReader((tmp_path / f"figure{figure_number}.csv").read_text().splitlines())
        return [float(row[name]) for row in rows if conditions.items() <= row.items()]

    adapted_kl, gaussian_kl = read_column(2, "kl_median", n="20", ratio="8")
    assert adapted_kl < gaussian_kl / 10
    small_n_megabytes, large_n_megabytes = read_column(3, "megabytes", method="EM")
    assert large_n_megabytes > 10 * small_n_megabytes
    small_n_kl, large_n_kl = read_column(4, "kl_median", method="OMPRC")
    assert large_n_kl < small_n_kl / 10
    assert read_column(4, "kl_median", method="IHT")[1] > 10 * large_n_kl
    small_sketch_kl, large_sketch_kl = read_column(5, "kl_median")
    assert large_sketch_kl < small_sketch_kl / 10
    assert max(read_column(6, "eer_percent", condition="same_session")) < 25

    # A second run accepts these outputs, and fails only when it reads the corpus.
    rerun = run_cli("reproduce", "compressive-gmm", "-o", tmp_path, "--corpus", "missing")
    assert rerun.stderr.startswith("error: missing ")


def test_plot_curves_labels_log_axes_with_plain_numbers():
    rows = [{"method": "EM", "N": 1000, "s": 0.09}, {"method": "EM", "N": 1_000_000, "s": 1.1}]
    with plotting.create_figure() as figure:
        figures._plot_curves(axes := figure.subplots(), rows, "method", "N", "s")
        labels = axes.get_xticklabels(which="both") + axes.get_yticklabels(which="both")
    texts = {label.get_text() for label in labels}
    assert {"0.1", "1", "1,000", "1,000,000"} <= texts
    assert not any("$" in text for text in texts)
