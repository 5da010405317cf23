"""Defines and parses the fields of a kubeconfig file. As in kubectl, unknown fields are ignored."""

import base64
import os
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)


class ConfigError(Exception):
    """The kubeconfig cannot be used. The message names the field, and never quotes a secret."""


def _resolve_path(path: str, info: ValidationInfo) -> str:
    """Makes a path absolute, from the folder of the file that holds it."""
    assert info.context is not None
    return path and os.path.normpath(Path(info.context["folder"], path))


def _resolve_command(command: str, info: ValidationInfo) -> str:
    """Makes a command's path absolute, but leaves a bare name to be looked up in PATH."""
    return _resolve_path(command, info) if os.sep in command else command


def _decode_base64(text: object) -> bytes:
    if not isinstance(text, str):
        raise ValueError("it must be base64 text")
    return base64.b64decode(text.replace("\n", "").replace("\r", ""), validate=True)


FilePath = Annotated[str, AfterValidator(_resolve_path)]
Base64 = Annotated[bytes, BeforeValidator(_decode_base64), Field(repr=False)]
Secret = Annotated[str, Field(repr=False)]


class Section(BaseModel):
    model_config = ConfigDict(
        strict=True, frozen=True, defer_build=True, alias_generator=lambda name: name.replace("_", "-")
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        """Treats a null field as absent, since kubectl writes an empty list as null."""
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class Named(Section):
    name: str = ""


class Extension(Named):
    extension: Any = None


class Cluster(Section):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: FilePath = ""
    certificate_authority_data: Base64 = b""
    proxy_url: Secret = ""
    disable_compression: bool = False
    extensions: list[Extension] = []


class EnvVar(Named):
    value: Secret = ""


class Exec(Section):
    command: Annotated[str, AfterValidator(_resolve_command)] = ""
    args: list[str] = []
    env: list[EnvVar] = []
    api_version: str = Field("", alias="apiVersion")
    install_hint: str = Field("", alias="installHint")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")
    interactive_mode: str = Field("", alias="interactiveMode")


class AuthProvider(Named):
    config: dict[str, str | None] = Field({}, repr=False)


class User(Section):
    client_certificate: FilePath = ""
    client_certificate_data: Base64 = b""
    client_key: FilePath = ""
    client_key_data: Base64 = b""
    token: Secret = ""
    token_file: FilePath = Field("", alias="tokenFile")
    username: str = ""
    password: Secret = ""
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}
    auth_provider: AuthProvider | None = None
    exec: Exec | None = None

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)

    @property
    def has_authorization(self) -> bool:
        """Whether the entry itself gives the Authorization header, so that no plugin or provider is asked for one."""
        return bool(self.token or self.token_file or self.username)


class Context(Section):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class NamedCluster(Named):
    cluster: Cluster = Field(default_factory=Cluster)


class NamedUser(Named):
    user: User = Field(default_factory=User)


class NamedContext(Named):
    context: Context = Field(default_factory=Context)


class Kubeconfig(Section):
    api_version: str = Field("", alias="apiVersion", pattern="^(v1)?$")
    kind: str = Field("", pattern="^(Config)?$")
    current_context: str = ""
    clusters: list[NamedCluster] = []
    users: list[NamedUser] = []
    contexts: list[NamedContext] = []


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads what looks like a date as text, as Go does."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_yaml_str)

S = TypeVar("S", bound=Section)


def parse(model: type[S], data: bytes, folder: Path | None = None) -> S:
    """Reads the first document of YAML or JSON. Relative paths in it start at `folder`."""
    try:
        document = next(yaml.load_all(data, _Loader), None)
        return model.model_validate({} if document is None else document, context={"folder": folder})
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "the document"
        fault = "it must be a map" if first["type"] == "model_type" else first["msg"].removeprefix("Value error, ")
        raise ConfigError(f"{field}: {fault}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise ConfigError(f"it is neither YAML nor JSON: {' '.join(str(error).split())}") from None


def read_file(field: str, path: str) -> bytes:
    """Reads the file that a field names."""
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise ConfigError(f"{field}: cannot read {path}: {error.strerror}") from error
