"""The user's own folders for dicombar's data."""

from typing import Literal

import platformdirs

from dicombar.errors import UsageError


def user_folder(kind: Literal["data", "cache"]) -> str:
    find = platformdirs.user_data_dir if kind == "data" else platformdirs.user_cache_dir
    try:
        return find("dicombar", appauthor=False)
    except RuntimeError:  # as in a container that runs under a bare number
        mend = "name a folder with --index" if kind == "data" else "set XDG_CACHE_HOME"
        raise UsageError("this user has no home folder", mend=f"set HOME, or {mend}") from None
