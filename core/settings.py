"""A deployment's settings. Each is also an environment variable: `port` is LIVEFOREST_PORT."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from .errors import InvalidInput
from .options import describe

DEFAULT_BACKBONE = "facebook/dinov2-small"
FAST_BACKBONE = "resnet18.a1_in1k"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="LIVEFOREST_", env_ignore_empty=True)

    redis: SecretStr | None = None
    data: Path = Path("liveforest-data")
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    workers: bool = True
    api_key: SecretStr | None = None
    keys_file: Path | None = None
    rate_limit: float | None = Field(None, gt=0)
    no_auth: bool = False
    backbone: str = DEFAULT_BACKBONE
    allowed_backbones: Annotated[list[str], NoDecode] = [DEFAULT_BACKBONE, FAST_BACKBONE, "resnet50.a1_in1k"]
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    forest_device: str = Field("cpu", pattern=r"^(cpu|cuda(:\d+)?)$")
    max_models: int = Field(256, ge=1)
    max_memory_mb: float = Field(4096, ge=256)
    max_queue_mb: float = Field(512, gt=0)
    max_dead_mb: float = Field(64, gt=0)
    max_waiting_mb: float = Field(128, ge=0)
    waiting_life_s: float = Field(86_400, gt=0, le=1e9)
    max_import_mb: float = Field(8192, gt=0)
    checkpoint_interval_s: float = Field(30, gt=0)
    health_port: int | None = Field(None, ge=1, le=65535)
    log_format: Literal["text", "json"] = "text"

    @field_validator("allowed_backbones", mode="before")
    @classmethod
    def _split_commas(cls, given: Any) -> Any:
        return [name.strip() for name in given.split(",") if name.strip()] if isinstance(given, str) else given

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """The environment's settings, overridden by the flags that are not None."""
        try:
            return cls(**{name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            raise InvalidInput(f"bad setting: {describe(error.errors())}") from None
