"""A deployment's settings. Each is also an environment variable: `port` is LIVEFOREST_PORT."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, HttpUrl, SecretStr, ValidationError, field_validator
from pydantic_core import PydanticUseDefault
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict, SettingsError

from .errors import InvalidInput
from .options import describe

DEFAULT_BACKBONE = "facebook/dinov2-small"
FAST_BACKBONE = "resnet18.a1_in1k"
NAMING_BACKBONE = "google/siglip-base-patch16-224"
DEFAULT_TEXT_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="LIVEFOREST_", env_ignore_empty=True, use_attribute_docstrings=True)

    redis: SecretStr | None = None
    """The URL of the Redis server that is the store, such as redis://localhost:6379. Without one, SQLite is used."""
    data: Path = Path("liveforest-data")
    """The folder of the SQLite store."""
    host: str = "127.0.0.1"
    """The address to listen on. Any but a loopback address needs a key, or `LIVEFOREST_NO_AUTH`."""
    port: int = Field(8000, ge=0, le=65535)
    """The port to listen on. 0 takes any free one."""
    workers: bool = True
    """Whether `liveforest serve` also runs the workers. With false it runs the API alone."""
    processes: int = Field(1, ge=1, le=256)
    """How many processes of `liveforest serve` answer requests. They share one copy of each model. Linux only."""
    learner_threads: int | None = Field(None, ge=1, le=256)
    """How many threads a learner may use for one model while it is behind. By default, one for each core."""
    api_key: SecretStr | None = None
    """A key that may do everything."""
    keys_file: Path | None = None
    """A file of named keys with limited rights, which `liveforest keys` edits."""
    rate_limit: float | None = Field(None, gt=0)
    """The requests a second that each API process allows each key or, without keys, each address."""
    no_auth: bool = False
    """Listen beyond loopback without a key. Use it only if something else guards the port."""
    allowed_hosts: Annotated[list[str], NoDecode] = []
    """Further names that a service without keys answers to, such as forest.example.com. Separated by commas."""
    cors_origins: Annotated[list[str], NoDecode] = []
    """The sites whose pages may call the service, such as https://app.example.com. Separated by commas."""
    root_path: str = Field("", pattern=r"^(/[\w.~-]+)*$")
    """The path under which a proxy offers the service, such as /forest."""
    backbone: str = DEFAULT_BACKBONE
    """The pretrained network for image models that name none."""
    naming_backbone: str = NAMING_BACKBONE
    """The one for those that start from the names of their classes. It must have a text side, as SigLIP and CLIP do."""
    allowed_backbones: Annotated[list[str], NoDecode] = [DEFAULT_BACKBONE, FAST_BACKBONE, "resnet50.a1_in1k"]
    """The backbones that a request or an imported file may name, separated by commas."""
    text_backbone: str = DEFAULT_TEXT_BACKBONE
    """The sentence encoder for models of text that name none."""
    allowed_text_backbones: Annotated[list[str], NoDecode] = [DEFAULT_TEXT_BACKBONE, MULTILINGUAL_BACKBONE]
    """Further backbones that may be named, which are known to take text. Separated by commas."""
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    """Where the backbone runs: `cpu`, `cuda`, a GPU such as `cuda:1`, or `auto` for a GPU if there is one."""
    forest_device: str = Field("cpu", pattern=r"^(cpu|cuda(:\d+)?)$")
    """Where a new generation's forest is grown and the dashboard segments images: `cpu`, `cuda` or `cuda:1`."""
    max_models: int = Field(256, ge=1)
    """The most models that the service holds."""
    max_memory_mb: float = Field(4096, ge=256)
    """The largest `memory_mb` that a model may ask for."""
    max_queue_mb: float = Field(512, gt=0)
    """The size of each model's queue of samples. While it is full, pushes get the status 429."""
    max_dead_mb: float = Field(64, gt=0)
    """The room for each model's dead letters, the stream entries that were refused. The oldest give way."""
    max_waiting_mb: float = Field(128, ge=0)
    """The room for each model's predictions that wait for a label. The oldest give way, and 0 keeps none."""
    max_unlabelled_mb: float = Field(256, ge=0)
    """The room for each model's pile of unlabelled samples. While it is full, more are refused."""
    waiting_life_s: float | None = Field(None, gt=0, le=1e9)
    """The most seconds that a prediction is kept for its label. By default it waits for as long as there is room."""
    max_import_mb: float = Field(8192, gt=0)
    """The largest exported model that may be imported."""
    checkpoint_interval_s: float = Field(30, gt=0)
    """The least time between two saves of a model, in seconds."""
    image_hosts: Annotated[list[str], NoDecode] = []
    """The hosts from which a Label Studio task's image may be fetched, each HOST or HOST:PORT. Separated by commas."""
    label_studio_url: HttpUrl | None = None
    """Label Studio's address as the service reaches it, for uploaded images and Start Training. It counts as listed."""
    label_studio_token: SecretStr | None = None
    """An access token from its account page, which is sent to that address alone."""
    kafka_brokers: str | None = None
    """For `liveforest worker kafka`: HOST:PORT of some brokers, separated by commas."""
    kafka_topic: str | None = None
    """The topic that it reads."""
    kafka_model: str | None = None
    """The model that it feeds. By default that is named as the topic."""
    kafka_options: dict[str, SecretStr] = {}
    """Further options of librdkafka, as a JSON object of strings, such as `{"security.protocol": "SSL"}`."""
    health_port: int | None = Field(None, ge=1, le=65535)
    """A loopback port on which a worker answers any GET: with 200, or with 503 and what is wrong."""
    log_format: Literal["text", "json"] = "text"
    """Whether each line of the log is plain text or a JSON object. The Compose file sets `json`."""

    @field_validator(
        "allowed_backbones", "allowed_text_backbones", "allowed_hosts", "cors_origins", "image_hosts", mode="before"
    )
    @classmethod
    def _split_commas(cls, given: Any) -> Any:
        return [name.strip() for name in given.split(",") if name.strip()] if isinstance(given, str) else given

    @field_validator("cors_origins")
    @classmethod
    def _as_browsers_send_them(cls, origins: list[str]) -> list[str]:
        if not all(re.fullmatch(r"https?://[^/*]+/?", origin.lower()) for origin in origins):
            raise ValueError("each is a scheme and a host, such as https://app.example.com")
        return [origin.lower().rstrip("/") for origin in origins]

    @field_validator("root_path", mode="before")
    @classmethod
    def _with_one_slash(cls, given: Any) -> Any:
        return f"/{given.strip('/')}".rstrip("/") if isinstance(given, str) else given

    @field_validator("port", "health_port", mode="before")
    @classmethod
    def _pass_over_service_links(cls, given: Any) -> Any:
        """Kubernetes sets NAME_PORT=tcp://ADDRESS for each service, and so ours for a service named liveforest."""
        if isinstance(given, str) and given.startswith("tcp://"):
            raise PydanticUseDefault
        return given

    @property
    def needs_key(self) -> bool:
        return bool(self.api_key or self.keys_file)

    @property
    def text_backbones(self) -> list[str]:
        return [self.text_backbone, *self.allowed_text_backbones]

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """The environment's settings, overridden by the flags that are not None."""
        try:
            return cls(**{name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            raise InvalidInput(f"bad setting: {describe(error.errors())}") from None
        except SettingsError as error:
            raise InvalidInput(f"bad setting, which is not JSON: {error}") from None
