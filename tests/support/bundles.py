"""Opens and alters bundles as their receivers do."""

import io
import zipfile


def files_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def unpack(data, parent):
    """The bundle's folder, unpacked in `parent`."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        archive.extractall(parent)
        return parent / archive.namelist()[0].partition("/")[0]
