"""A folder that measures programs on a machine where cushim is not installed."""

import json
import shutil
import tempfile
from pathlib import Path

from cushim.build_shim.folder import MANIFEST, NEWEST_DRIVER, Proxies, digests_in
from cushim.build_shim.generate import copy_to
from cushim.errors import CushimError
from cushim.generator.sources import LICENCE
from cushim.headers.cupti import Cupti

DOCKERFILE = "Dockerfile.lines"
OUTPUTS = ("lib", "src", "bin", "licenses", DOCKERFILE, MANIFEST)

# With no variable to extend, a trailing colon would put the working folder on the path.
_LINES = """\
COPY {source} /opt/cushim
ENV LD_LIBRARY_PATH=/opt/cushim/lib${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}} \\
    PATH=$PATH:/opt/cushim/bin NVTX_INJECTION64_PATH=/opt/cushim/lib/libcushim.so \\
    CUSHIM_WATCH=1 CUSHIM_START=manual CUSHIM_OUTPUT=/tmp/cushim
"""


def dockerfile_lines(source: str) -> str:
    """`source` is the folder, as seen from the build's context."""
    if all(letter.isalnum() or letter in "._/-" for letter in source):
        return _LINES.format(source=source)
    # Only the form in brackets can hold a space.
    words = json.dumps([source.replace("$", "\\$"), "/opt/cushim"], ensure_ascii=False)
    return f"COPY {words}\n" + _LINES.format(source="").partition("\n")[2]


def vendor(proxies: Proxies, cupti: Cupti | None, target: Path) -> Proxies:
    try:
        with tempfile.TemporaryDirectory(prefix="cushim-vendor-") as scratch:
            folder = Path(shutil.copytree(proxies.path, Path(scratch, "new")))
            _open_to_all(folder)  # The package may be installed read-only.
            _add_files(folder, cupti)
            manifest = proxies.manifest | {"sha256": digests_in(folder)}
            facts = {"cupti": cupti.release if cupti else None}
            (folder / MANIFEST).write_text(json.dumps(facts | manifest, indent=1) + "\n")
            _open_to_all(folder)
            is_new = not target.exists()
            vendored = copy_to(Proxies(folder, proxies.manifest), target, OUTPUTS)
            if is_new:
                target.chmod(0o755)
            return vendored
    except OSError as error:
        raise CushimError(
            f"cannot put the folder together: {error}. TMPDIR must have room."
        ) from error


def _add_files(folder: Path, cupti: Cupti | None) -> None:
    (folder / MANIFEST).unlink()
    (folder / NEWEST_DRIVER).unlink(missing_ok=True)
    # A wheel cannot hold this link, and elsewhere it has been copied as a file.
    (folder / "lib/libcuda.so").unlink(missing_ok=True)
    (folder / "lib/libcuda.so").symlink_to("libcuda.so.1")
    for name in ("bin", "licenses"):
        (folder / name).mkdir()
    shutil.copyfile(folder / "src/cushim-run", folder / "bin/cushim-run")
    shutil.copyfile(LICENCE, folder / "licenses/cushim.txt")
    # Under a fixed name, so that the bytes do not depend on where they are written.
    (folder / DOCKERFILE).write_text(dockerfile_lines("cushim"))
    if cupti:
        # Not in lib itself, where it would take the place of a program's own CUPTI.
        (folder / "lib/cupti").mkdir()
        for library in cupti.libraries:
            shutil.copyfile(library, folder / "lib/cupti" / library.name)
        shutil.copyfile(cupti.licence, folder / "licenses/nvidia-cupti.txt")


def _open_to_all(folder: Path) -> None:
    """An image is often built by one user and run by another, so the umask must not decide."""
    folder.chmod(0o755)
    for path in folder.rglob("*"):
        runs = path.is_dir() or path.relative_to(folder).parts[0] in ("bin", "lib")
        path.chmod(0o755 if runs else 0o644)
