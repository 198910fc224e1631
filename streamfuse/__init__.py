"""Fuses conflicting, late and noisy reports into current true values, and rates their sources."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamfuse.analysis.evaluate import evaluate
    from streamfuse.analysis.history.api import history
    from streamfuse.analysis.simulate import simulate
    from streamfuse.engine.fuser import Fuser
    from streamfuse.engine.records import FusedValue, Proof, Rating, Reports
    from streamfuse.engine.settings import AttributeSettings, FusionSettings, Limits

__all__ = [
    "AttributeSettings",
    "FusedValue",
    "Fuser",
    "FusionSettings",
    "Limits",
    "Proof",
    "Rating",
    "Reports",
    "evaluate",
    "history",
    "simulate",
]

_HOMES = {
    "evaluate": "analysis.evaluate",
    "history": "analysis.history.api",
    "simulate": "analysis.simulate",
    "AttributeSettings": "engine.settings",
    "FusedValue": "engine.records",
    "Fuser": "engine.fuser",
    "FusionSettings": "engine.settings",
    "Limits": "engine.settings",
    "Proof": "engine.records",
    "Rating": "engine.records",
    "Reports": "engine.records",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `streamfuse --help` does not wait for numba."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
