"""Defines DagStore, which names the object store of a namespace."""

from typing import Annotated

from pydantic import Field, StrictBool, field_validator

from dagrun.api.base import Duration, Model, SpecModel, parse_duration
from dagrun.api.status import Condition
from dagrun.api.urls import endpoint_fault, store_url_fault

DEFAULT_STORE = "default"
_DEFAULT_TIMEOUT = 300.0


class DagStoreSpec(SpecModel):
    url: str
    """A bucket or a folder in one: `s3://`, `gs://`, `az://` or `abfss://`. The namespace gets a folder below it."""
    endpoint: str | None = None
    """The server's address as pods reach it, unless it is the provider's own."""
    external_endpoint: str | None = None
    """Its address outside the cluster, for the command and the dashboard. Default: `endpoint`."""
    region: str | None = None
    """The region of an S3 bucket."""
    ca_bundle: str | None = None
    """Further certificates to trust, as PEM text."""
    archive: StrictBool | None = None
    """Stores each attempt's log and each ended run before their objects go."""
    keep_for: Duration | None = None
    """Removes archived runs and cache entries after this long, and artifacts once nothing needs them. Default never."""
    timeout: Duration | None = None
    """How long a pod keeps trying while the store fails or does not answer. Default 5m."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        if fault := store_url_fault(url):
            raise ValueError(fault)
        return url.rstrip("/")

    @field_validator("endpoint", "external_endpoint")
    @classmethod
    def _check_endpoint(cls, endpoint: str | None) -> str | None:
        if endpoint is not None and (fault := endpoint_fault(endpoint)):
            raise ValueError(fault)
        return endpoint and endpoint.rstrip("/")

    @field_validator("keep_for", "timeout")
    @classmethod
    def _check_positive(cls, duration: int | str | None) -> int | str | None:
        if duration is not None and not parse_duration(duration):
            raise ValueError("must be longer than 0")
        return duration

    @property
    def keep_seconds(self) -> float | None:
        return None if self.keep_for is None else parse_duration(self.keep_for)

    @property
    def timeout_seconds(self) -> float:
        return _DEFAULT_TIMEOUT if self.timeout is None else parse_duration(self.timeout)


class StoreStatus(Model):
    observed_generation: Annotated[int, Field(json_schema_extra={"x-keep-default": True})] = -1
    """The generation of the spec that this status answers."""
    conditions: list[Condition] | None = None
    """Ready says whether the operator can use the store, and Stalled whether the spec is at fault."""
