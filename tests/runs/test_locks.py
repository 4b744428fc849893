"""On file systems that cannot lock, as `flock` reports them."""

import errno
import fcntl
import os

import pytest
from helpers import tiny

from tempdiv.errors import InputError
from tempdiv.store.folder import RunFolder, Status
from tempdiv.sweeps.job import carry_out

pytestmark = pytest.mark.filterwarnings("ignore:flock not supported")


def break_flock(monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)


@pytest.mark.slow
@pytest.mark.parametrize("marker", ["", "4321\nanother-node\n"])
def test_a_stale_marker_is_a_failure_until_it_is_deleted(monkeypatch, tmp_path, marker):
    break_flock(monkeypatch, errno.ENOSYS)
    (tmp_path / ".lock").write_text(marker)
    assert f"delete {tmp_path / '.lock'}" in carry_out({tmp_path: tiny()})[tmp_path]
    (tmp_path / ".lock").unlink()
    with RunFolder(tmp_path).lock(), pytest.raises(InputError), RunFolder(tmp_path).lock():
        pass
    assert not (tmp_path / ".lock").exists()


def test_a_real_lock_is_never_to_be_deleted(tmp_path):
    with RunFolder(tmp_path).lock():
        failure = carry_out({tmp_path: tiny()})[tmp_path]
    assert "Another process" in failure
    assert "delete" not in failure


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_refused_lock_has_a_remedy_and_leaves_the_status_readable(monkeypatch, tmp_path, number):
    break_flock(monkeypatch, number)
    folder = RunFolder(tmp_path)
    folder.write_status(Status("running", step=5))
    assert folder.status().step == 5
    with pytest.raises(InputError, match=r"cannot lock.*--out"), folder.lock():
        pass
