import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import servers

from spectfarm.errors import InputError
from spectfarm.store.store import Store


def test_files_are_written_listed_read_and_deleted(store):
    folder = store.folder
    for path in ("a/one", "a/b/two", "ab/three"):
        assert folder.write(path, path.encode())
    assert sorted(folder.names("a")) == ["b", "one"]
    assert sorted(folder.sizes("a")) == [("a/b/two", 7), ("a/one", 5)]
    assert (folder.read("a/one"), folder.read("a/none"), folder.names("none")) == (b"a/one", None, [])
    folder.delete("a/one")
    folder.delete("a/one")
    assert (folder.exists("a/one"), folder.exists("a/b/two")) == (False, True)
    folder.remove("a")
    folder.remove("a")
    assert (folder.exists("a/b/two"), folder.exists("ab/three")) == (False, True)


def test_only_one_of_many_writers_creates_a_file(store):
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda number: store.folder.write("prize", b"%d" % number, replace=False), range(16)))
    assert sum(won) == 1
    assert store.folder.read("prize") == b"%d" % won.index(True)


def test_a_place_with_other_files_is_refused_and_left_alone(location):
    folder = Store(location).folder
    folder.write("thesis.tex", b"years of work")
    with pytest.raises(InputError, match="holds other files"):
        Store(location)
    assert folder.names() == ["thesis.tex"]


def test_a_missing_store_and_a_newer_format_are_named(location):
    with pytest.raises(InputError, match="There is no store"):
        Store.open(location)
    Store(location).set_attributes("", {"spectfarm_format": 99})
    with pytest.raises(InputError, match="newer spectfarm"):
        Store.open(location)


def test_sweeping_spares_ratings_that_are_being_written(tmp_path):
    folder = Store(tmp_path).folder
    unfinished = f"{32 * 'a'}.partial"
    for path in (unfinished, f"images/key/{unfinished}", "images/key/c.0", f"readings/{unfinished}"):
        folder.write(path, b"")
    folder.sweep(["images"])
    left = sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.is_file())
    assert left == ["images/key/c.0", f"readings/{unfinished}"]


def test_another_programs_unfinished_file_is_not_taken_for_ours(tmp_path):
    (tmp_path / "scans.tar.partial").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        Store(tmp_path)


@pytest.mark.parametrize("attributes", [{}, {"name": 'a, "crc32": 1}', "inner": {"crc32": 2}}])
def test_no_flipped_bit_in_a_group_goes_unnoticed(tmp_path, attributes):
    store = Store(tmp_path)
    store.set_attributes("group", attributes)
    assert store.attributes("group") == attributes
    whole = (file := tmp_path / "group/zarr.json").read_bytes()
    for bit in range(8 * len(whole)):
        file.write_bytes((int.from_bytes(whole) ^ 1 << bit).to_bytes(len(whole)))
        assert store.attributes("group") is None


@pytest.mark.parametrize("place", ["gs://bucket/study.zarr", "s3://", "s3:///study.zarr"])
def test_an_address_that_is_no_bucket_is_refused(bucket, place):
    with pytest.raises(InputError, match="s3://BUCKET/PATH"):
        Store(place)


def test_wrong_keys_are_named_but_not_shown(bucket):
    os.environ["AWS_SECRET_ACCESS_KEY"] = "mistyped"
    with pytest.raises(InputError, match=r"SignatureDoesNotMatch.*AWS_ACCESS_KEY_ID") as refusal:
        Store(bucket)
    assert "mistyped" not in str(refusal.value)


def test_missing_keys_are_refused_without_a_request(bucket):
    del os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    with pytest.raises(InputError, match="needs credentials"):
        Store(bucket)


def test_an_outage_is_an_error_and_never_an_absent_file(bucket, s3_port):
    with servers.Relay(s3_port) as relay:
        os.environ.update(servers.s3_environment(relay.port))
        folder = Store(bucket).folder
        folder.write("file", b"data")
        relay.down = True
        for question in (folder.read, folder.exists, folder.names):
            with pytest.raises(OSError, match=r"study\.zarr/file"):
                question("file")
        with pytest.raises(ConnectionError):
            Store(bucket)
        relay.down = False
        assert folder.read("file") == b"data"
