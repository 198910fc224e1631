"""Settings: flags over environment over a TOML file."""

import os
import re
import tomllib
from dataclasses import asdict
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self, cast

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from streamfuse.engine.settings import AttributeSettings, FusionSettings
from streamfuse.errors import UserError
from streamfuse.formats.decode import Decoder
from streamfuse.formats.settings import Conversion, InputLimits, Mapping

_PREFIX = "STREAMFUSE_"
_SET_BY_KUBERNETES = re.compile("_(SERVICE|PORT)(_|$)")
_FROM_FILE = "(file)"


class Section(BaseModel):
    """A table of the TOML file."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class _Mappings(Section):
    """Checked apart, since the environment may hold half of a table whose other half is in the file."""

    mappings: tuple[Mapping, ...]


class Settings(BaseSettings):
    """What every command needs. The daemon's settings extend these, so one file serves all commands."""

    model_config = SettingsConfigDict(
        env_prefix=_PREFIX,
        env_nested_delimiter="__",
        extra="forbid",
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )

    defaults: AttributeSettings = AttributeSettings()
    attributes: dict[str, AttributeSettings] = {}
    limits: InputLimits = InputLimits()
    mappings: tuple[Mapping, ...] = ()
    conversions: tuple[Conversion, ...] = ()

    @classmethod
    def load(cls, file: Path | None = None, /, **flags: Any) -> Self:
        """Raises UserError, which names each bad key but no value, since that may be a secret."""
        _refuse_misspelt_variables(cls)
        values: dict[str, Any] = {**_given(flags), _FROM_FILE: _read_toml(file) if file else {}}
        try:
            return cls(**values)
        except ValidationError as error:
            raise UserError(f"bad settings: {_describe(error, cls)}") from None
        except SettingsError as error:
            raise UserError(f"bad settings: {error}: a list or a table is written as JSON there") from None

    @property
    def fusion(self) -> FusionSettings:
        return FusionSettings(self.defaults, self.attributes, self.limits)

    def decoder(self) -> Decoder:
        return Decoder(self.fusion, self.limits, self.mappings, self.conversions)

    def remapped(self, keys: dict[str, str]) -> Self:
        """These settings with `keys` set in every mapping, and in one for all other input."""
        mappings = [{**asdict(mapping), **keys} for mapping in (*self.mappings, Mapping())]
        try:
            return self.model_copy(
                update={"mappings": _Mappings.model_validate({"mappings": mappings}).mappings}
            )
        except ValidationError as error:
            raise UserError(f"bad --map: {_describe(error, _Mappings)}") from None

    @model_validator(mode="before")
    @classmethod
    def _inherit_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        defaults, sections = values.get("defaults"), values.get("attributes")
        if not (isinstance(defaults, dict) and isinstance(sections, dict)):
            return values
        merged = {name: defaults | own if isinstance(own, dict) else own for name, own in sections.items()}
        return values | {"attributes": merged}

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        from_file = cast(InitSettingsSource, init_settings).init_kwargs.pop(_FROM_FILE, {})
        return init_settings, env_settings, InitSettingsSource(settings_cls, from_file)


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    nested = {name: _given(value) if isinstance(value, dict) else value for name, value in flags.items()}
    return {name: value for name, value in nested.items() if value is not None and value != {}}


def _refuse_misspelt_variables(model: type[Settings]) -> None:
    """Only those that resemble a key: other tools use the prefix too, as in STREAMFUSE_VERSION."""
    for variable in os.environ:
        key = variable.removeprefix(_PREFIX).split("__")[0].lower()
        ours = variable.startswith(_PREFIX) and not _SET_BY_KUBERNETES.search(variable)
        if ours and key not in (*model.model_fields, "config") and (hint := _hint(key, model)):
            raise UserError(f"bad settings: {variable}: unknown key{hint}")


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8: save it in that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{file} is not valid TOML: {error}") from None


def _describe(error: ValidationError, model: type[BaseModel]) -> str:
    faults: dict[str, str] = {}
    for fault in error.errors():
        # A union adds the name of each type that it tried to the place.
        place = [str(part) for part in fault["loc"] if not _names_a_type(str(part))]
        cause = fault["msg"].removeprefix("Value error, ")
        if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            cause = "unknown key" + _hint(place[-1], model)
        elif fault["type"] == "tuple_type":
            cause = "should be a list" + (
                f": write [[{place[-1]}]]" if isinstance(fault["input"], dict) else ""
            )
        faults.setdefault(".".join(place), cause)
    return "; ".join(f"{place}: {cause}" if place else cause for place, cause in faults.items())


def _names_a_type(part: str) -> bool:
    return part in ("str", "int", "float", "bool", "Constant") or "[" in part


def _hint(key: str, model: type[BaseModel]) -> str:
    schema = model.model_json_schema()
    known = {name for table in (schema, *schema["$defs"].values()) for name in table.get("properties", ())}
    if key in known:
        return " here (it belongs in another table)"
    close = get_close_matches(key.lower(), known, n=1, cutoff=0.8)
    return f" (did you mean {close[0]}?)" if close else ""
