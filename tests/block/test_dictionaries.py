"""Other tools show our elements by name, even where the file states no VRs."""

import os
import shlex
import sys
from pathlib import Path

import pytest
from pydicom import uid

import dicombar
from tests.builders import new_dataset, run_tool, save

ASK_ORTHANC = """
import json, sys, time, urllib.request as request
call = request.build_opener(request.ProxyHandler({})).open
url = "http://127.0.0.1:8042/instances"
for _ in range(600):
    try:
        stored = call(url, open(sys.argv[1], "rb").read()).read().decode()
        break
    except OSError:
        time.sleep(0.1)
print(call(url + "/" + json.loads(stored)["ID"] + "/tags").read().decode())
"""


@pytest.fixture(params=[0, 1], ids=["first slot", "second slot"])
def tagged(request, tmp_path):
    dataset = new_dataset(syntax=uid.ImplicitVRLittleEndian)
    if request.param:
        dataset.add_new(0x00710010, "LO", "VENDOR")
    dicombar.tag(path := save(tmp_path / "implicit.dcm", dataset))
    return path


def test_pydicom(tagged):
    script = "import dicombar, pydicom, sys; dicombar.register_with_pydicom()"
    dump = run_tool(sys.executable, "-c", f"{script}; print(pydicom.dcmread(sys.argv[1]))", tagged)
    [line] = [line for line in dump.splitlines() if "Dicombar Frame Barcode Kinds" in line]
    assert "LO: ['edge:1:1024', 'rbc8:1:1024']" in line


def test_dcmtk(tagged, tmp_path, cli, need):
    ours = save(tmp_path / "dicombar.dic", cli("dictionary", "dcmtk").stdout.encode())
    standard = Path(need("dcmdump")).resolve().parents[1].glob("share/*dcmtk*/**/dicom.dic")
    paths = os.pathsep.join(map(str, [*standard, ours]))
    dump = run_tool(need("dcmdump"), tagged, env={**os.environ, "DCMDICTPATH": paths})
    [line] = [line for line in dump.splitlines() if "DicombarFrameBarcodeKinds" in line]
    assert "LO [edge:1:1024\\rbc8:1:1024]" in line
    assert "Unknown Tag" not in dump


@pytest.mark.parametrize("tagged", [0], indirect=True)  # its dictionary names one slot
def test_orthanc(tagged, tmp_path, cli, need, unshare):
    """Orthanc listens on every interface, so it gets a network of its own."""
    isolated = unshare("net")
    folder = tmp_path / "orthanc"
    save(folder / "dicombar.json", cli("dictionary", "orthanc").stdout.encode())
    save(folder / "orthanc.json", b'{"DicomServerEnabled": false}')
    ask = shlex.join([sys.executable, "-c", ASK_ORTHANC, str(tagged)])
    script = f"{need('ip')} link set lo up; {need('Orthanc')} . 2>log & {ask}; kill -9 $!"
    tags = run_tool(*isolated, "sh", "-c", script, cwd=folder)
    assert '"Name" : "DicombarFrameBarcodeKinds"' in tags
    assert '"Value" : "edge:1:1024\\\\rbc8:1:1024"' in tags
