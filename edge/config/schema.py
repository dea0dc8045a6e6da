"""The config file's keys."""

import hashlib
import json
import re
import socket
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from edge.bundle import DEFAULT_BUNDLE
from edge.errors import UserError
from edge.files import user_folder

MAX_CAMERAS = 64
MIN_INPUT_PX = 128


def _topic_safe(name: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,64}", name):
        raise ValueError("use 1 to 64 letters, digits, '_', '.' or '-', since it is part of an MQTT topic")
    return name


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return (info.context or Path()) / path.expanduser()


def _beside_config_unless_address(text: str, info: ValidationInfo) -> str:
    is_address = re.match(r"\w+:|\d+$", text)
    return text if is_address else str(_beside_config(Path(text), info))


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _secret(text: str | None, path: Path | None) -> str | None:
    return path.read_text("utf-8-sig", "replace").rstrip("\r\n") if path else text


Name = Annotated[str, AfterValidator(_topic_safe)]
FilePath = Annotated[Path, AfterValidator(_beside_config)]
PathOrAddress = Annotated[str, Field(min_length=1, repr=False), AfterValidator(_beside_config_unless_address)]
AnyCase = BeforeValidator(_lower)
# Of the frame's width or height, from its left or top.
Share = Annotated[float, Field(ge=0, le=1)]
Polygon = Annotated[list[tuple[Share, Share]], Field(min_length=3)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class Mount(Section):
    """From the nose on a drone, and from true north on a tower. Down is negative."""

    yaw_deg: float = Field(default=0.0, ge=-360, le=360)
    pitch_deg: float = Field(default=0.0, ge=-90, le=90)
    roll_deg: float = Field(default=0.0, ge=-180, le=180)
    # One sigma, once it has been surveyed.
    error_deg: float | None = Field(default=None, gt=0, le=30)


class Login(Section):
    username: str | None = None
    password: str | None = Field(default=None, repr=False)
    password_file: FilePath | None = None
    ca_file: FilePath | None = None

    def read_password(self) -> str | None:
        return _secret(self.password, self.password_file)


class CameraConfig(Login):
    id: Name = "main"
    source: PathOrAddress
    hfov_deg: float | None = Field(default=None, gt=0, lt=180)
    lens: FilePath | None = None
    mount: Mount | None = None
    interval_s: float | None = Field(default=None, gt=0, le=86_400)
    latency_ms: float | None = Field(default=None, ge=-5000, le=5000)
    gimbal: Annotated[Literal["auto", "north", "heading", "off"], AnyCase] = "auto"
    max_fps: float | None = Field(default=None, ge=0.01)
    decoder: Annotated[Literal["auto", "ffmpeg", "gstreamer"], AnyCase] = "auto"
    night: Annotated[Literal["all", "flame-only"], AnyCase] = "all"
    exclude: list[Polygon] = []


class Site(Section):
    lat_deg: float = Field(ge=-90, le=90)
    lon_deg: float = Field(ge=-180, le=180)
    alt_msl_m: float | None = None


class MavlinkConfig(Section):
    url: PathOrAddress
    system_id: int | None = Field(default=None, ge=1, le=254)
    signing_key_file: FilePath | None = None


class MqttConfig(Login):
    url: str = Field(repr=False)
    protocol: Literal["5", "3.1.1"] = "5"
    cert_file: FilePath | None = None
    key_file: FilePath | None = None


class ConsoleConfig(Section):
    listen: str = "127.0.0.1:8751"
    token: str | None = Field(default=None, repr=False)
    token_file: FilePath | None = None

    def read_token(self) -> str | None:
        return _secret(self.token, self.token_file)


class ModelConfig(Section):
    bundle: FilePath = DEFAULT_BUNDLE
    backend: Annotated[Literal["auto", "tensorrt", "openvino", "onnxruntime"], AnyCase] = "auto"
    precision: Annotated[Literal["fp32", "fp16", "int8"] | None, AnyCase] = None
    engines: FilePath | None = None
    input_px: int | None = Field(default=None, ge=MIN_INPUT_PX)

    def overridden(self, flags: dict[str, Any]) -> "ModelConfig":
        return self.model_copy(update={name: value for name, value in flags.items() if value is not None})


class Config(Section):
    device_id: Name = Field(default_factory=lambda: re.sub(r"[^\w.-]", "-", socket.gethostname())[:64])
    profile: Annotated[Literal["uav", "tower"], AnyCase] = "uav"
    cameras: list[CameraConfig] = Field(default=[], max_length=MAX_CAMERAS)
    site: Site | None = None
    mavlink: MavlinkConfig | None = None
    terrain: FilePath | None = None
    mqtt: MqttConfig | None = None
    console: ConsoleConfig | None = None
    model: ModelConfig = ModelConfig()
    state_dir: FilePath | None = None
    outbox_mb: float = Field(default=200, gt=0)

    @property
    def state_folder(self) -> Path:
        return self.state_dir or user_folder("XDG_STATE_HOME", ".local/state")

    @property
    def digest(self) -> str:
        """The same from whatever folder the file was read."""
        text = json.dumps(self.model_dump(exclude={"state_dir"}), default=lambda path: str(path.resolve()))
        return hashlib.sha256(text.encode()).hexdigest()

    def camera(self, camera_id: str | None) -> CameraConfig:
        """With no id, the only one."""
        chosen = [camera for camera in self.cameras if camera_id in (None, camera.id)]
        if len(chosen) != 1:
            names = ", ".join(camera.id for camera in self.cameras)
            raise UserError(f"give --camera, one of {names}" if names else "no camera is given: use --config")
        return chosen[0]

    def mqtt_at(self, url: str | None) -> MqttConfig | None:
        """A URL from the command line keeps the file's login and certificates."""
        return (self.mqtt or MqttConfig(url=url)).model_copy(update={"url": url}) if url else self.mqtt

    @model_validator(mode="before")
    @classmethod
    def _site_is_a_tower(cls, values: Any) -> Any:
        return {"profile": "tower", **values} if isinstance(values, dict) and values.get("site") else values

    @field_validator("cameras")
    @classmethod
    def _distinct_ids(cls, cameras: list[CameraConfig]) -> list[CameraConfig]:
        if len({camera.id for camera in cameras}) < len(cameras):
            raise ValueError("each camera needs an id of its own")
        return cameras
