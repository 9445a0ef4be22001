"""Adapters for Home Assistant: a Wyoming speech-to-text proxy, and an MQTT sensor.

    server -> connection -> exchange -> identification -> mqtt, satellite_enrolment

Only `whovox_cli` uses this package, and its Python names are not a public interface.
"""
