"""Learning from images: encoders, keywords, concepts and classifiers.

This is the only folder that imports torch or scikit-learn, and importing it imports neither.
"""

from importlib.util import find_spec

from dicombar.errors import UsageError

__all__ = ["require_extra"]

_MODULES = "torch", "timm", "safetensors", "sklearn", "skops", "cv2", "textblob"


def require_extra(purpose: str) -> None:
    """Raise `UsageError` unless the extra `ml` is installed. Call it before importing from it."""
    if missing := [name for name in _MODULES if find_spec(name) is None]:
        raise UsageError(
            f"{purpose} needs the extra ml ({', '.join(missing)} not found)",
            mend='in dicombar\'s source folder, run pip install ".[ml]"',
        )
