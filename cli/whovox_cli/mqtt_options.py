"""The MQTT options that `listen` and `serve` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from whovox.errors import WhovoxError
from whovox_cli import extras

if TYPE_CHECKING:
    from whovox_serve.mqtt_config import MqttConfig

_GROUP = "MQTT"

Url = Annotated[
    str | None,
    typer.Option(
        "--mqtt",
        metavar="URL",
        help="Publish the speaker as a Home Assistant sensor, to the broker at "
        "mqtt://USER@HOST:PORT. Use mqtts:// for TLS. The user and the port are optional.",
        rich_help_panel=_GROUP,
    ),
]
Name = Annotated[
    str | None,
    typer.Option(
        "--mqtt-name",
        metavar="NAME",
        help="Give the sensor's device this name. The default is whovox, which `listen` follows "
        "with the host name.",
        rich_help_panel=_GROUP,
    ),
]
PasswordPath = Annotated[
    Path | None,
    typer.Option(
        "--mqtt-password-file",
        metavar="FILE",
        help="Read the password from this file, instead of from the environment variable "
        "WHOVOX_MQTT_PASSWORD.",
        rich_help_panel=_GROUP,
    ),
]
CaPath = Annotated[
    Path | None,
    typer.Option(
        "--mqtt-ca-file",
        metavar="FILE",
        help="Trust this PEM certificate authority for TLS, instead of the system's.",
        rich_help_panel=_GROUP,
    ),
]
Retain = Annotated[
    bool,
    typer.Option(
        "--mqtt-retain",
        help="Have the broker retain the last speaker, for later subscribers.",
        rich_help_panel=_GROUP,
    ),
]


def create_config(
    url: str | None,
    name: str | None,
    password_path: Path | None,
    ca_path: Path | None,
    retain: bool,
    *,
    default_name: str,
) -> MqttConfig | None:
    """Return the settings for the values of the options, or None without `--mqtt`."""
    if url is None:
        if name or password_path or ca_path or retain:
            raise typer.BadParameter("the options that start with --mqtt- need --mqtt URL")
        return None
    with extras.require_extra("serve"):
        import aiomqtt  # noqa: F401

        from whovox_serve.mqtt_config import MqttConfig
    try:
        return MqttConfig.parse(
            url,
            device_name=name or default_name,
            password_path=password_path,
            ca_path=ca_path,
            retain=retain,
        )
    except WhovoxError as error:
        raise typer.BadParameter(str(error)) from None
