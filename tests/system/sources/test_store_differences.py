"""Where stores differ from the plain case: in their keys, URLs, listings, deletes and bills."""

import io
import json

import fastavro
import pytest
from stand_ins import Reply, name_of, written

ROOTS = ["s3://lake", "gs://lake", "abfss://lake@acct.dfs.core.windows.net"]


@pytest.fixture(scope="module")
def doubled(tmp_path_factory):
    table = written(tmp_path_factory.mktemp("doubled"), "s3://lake/t/")
    assert all(name.startswith("lake/t//") for name in table.objects)
    return table


def test_a_table_whose_location_ends_in_a_slash_is_read(icegauge, store, catalog, doubled):
    store.objects = dict(doubled.objects)
    catalog.hold(doubled)
    icegauge.configure(storage=store.settings(), c={"uri": catalog.url}, h={"type": "hadoop", "warehouse": "s3://lake"})
    for name in ("s3://lake/t", "s3://lake/t/", doubled.metadata_file, "c.db.t", "h.t"):
        icegauge.scan(name)
    assert icegauge.tables("s3://lake") == ["s3://lake/t"]


def test_doubled_slashes_change_neither_health_nor_a_copy(icegauge, store, doubled, tmp_path):
    def findings():
        return [finding["id"] for finding in json.loads(health().stdout)["findings"]]

    def health():
        return icegauge.run("health", "s3://lake/t", "--format", "json")

    icegauge.configure(storage=store.settings())
    plain = findings()
    store.objects = dict(doubled.objects)
    assert findings() == plain
    icegauge.run("relocate", "s3://lake/t", "--to", tmp_path / "copy")
    store.objects.clear()
    icegauge.scan(tmp_path / "copy")


@pytest.mark.parametrize("root", ROOTS)
@pytest.mark.parametrize("slashes", ["//", "/"])
def test_a_copy_is_read_whether_or_not_it_kept_the_slashes(icegauge, store, doubled, root, slashes):
    store.objects = {name.replace("/t//", f"/copy{slashes}"): content for name, content in doubled.objects.items()}
    icegauge.configure(storage=store.settings())
    icegauge.scan(f"{root}/copy")


def test_files_that_hadoop_stored_with_one_slash_are_read(icegauge, store, doubled):
    store.objects = {name.replace("//", "/"): content for name, content in doubled.objects.items()}
    icegauge.configure(storage=store.settings())
    icegauge.scan("s3://lake/t")
    icegauge.scan(doubled.metadata_file)


def test_the_latest_version_is_found_under_either_spelling(icegauge, store, doubled):
    icegauge.configure(storage=store.settings())
    versions = sorted(name for name in doubled.objects if name.endswith(".metadata.json"))
    for with_one_slash in (versions[:-1], versions[-1:]):
        store.objects = dict(doubled.objects)
        for name in with_one_slash:
            store.objects[name.replace("//", "/")] = store.objects.pop(name)
        icegauge.scan("s3://lake/t")


def test_snowflake_s_azure_urls_are_read(icegauge, store, table):
    icegauge.configure(storage=store.settings())
    icegauge.scan("azure://acct.blob.core.windows.net/lake/t")
    icegauge.scan(f"azure://acct.blob.core.windows.net/{name_of(table.metadata_file)}")
    assert store.identities() == {"Bearer hunter2-entra"}


@pytest.mark.parametrize("root", ROOTS)
def test_a_listing_that_is_cut_off_is_asked_for_again(icegauge, store, root):
    def cut_twice(request):
        if request.is_listing and len(store.requests) <= 2:
            return Reply(200, store.answer(request).body, is_cut_off=True)
        return None

    store.intercept = cut_twice
    icegauge.configure(storage=store.settings())
    icegauge.scan(f"{root}/t")
    assert [request.target for request in store.requests[:3]] == [store.requests[0].target] * 3


@pytest.mark.parametrize("root", [*ROOTS[:2], "abfss://lake@onelake.dfs.fabric.microsoft.com"])
def test_files_are_deleted_without_batches(icegauge, store, table, root):
    icegauge.configure(storage=store.settings())
    # A damaged partial is deleted by the next scan.
    icegauge.scan(table.metadata_file, "--state", f"{root}/state")
    store.objects |= {name: b"damaged" for name in store.objects if "/state/" in name and "/history/" not in name}
    icegauge.scan(table.metadata_file, "--state", f"{root}/state")
    deleted = [request.path[1:] for request in store.requests if request.method == "DELETE"]
    assert deleted
    assert not set(deleted) & set(store.objects)


@pytest.mark.parametrize(
    "settings", [{"gcs.user-project": "payer"}, {"gcs.requester-pays": "true", "gcs.project-id": "payer"}]
)
def test_google_is_told_who_pays(icegauge, store, settings):
    refusal = Reply(400, "<Error><Code>UserProjectMissing</Code></Error>")
    store.intercept = lambda request: None if request.headers.get("x-goog-user-project") == "payer" else refusal
    icegauge.configure(storage=store.settings() | {"gcs.project-id": "payer"})
    assert "set `gcs.user-project`" in icegauge.error("scan", "gs://lake/t")
    icegauge.configure(storage=store.settings() | settings)
    assert icegauge.scan("gs://lake/t", "--state", "gs://lake/state")["warnings"] == []


def test_the_region_of_a_bucket_with_a_dot_is_found(icegauge, store):
    store.objects = {name.replace("lake/", "my.lake/", 1): content for name, content in store.objects.items()}
    moved = Reply(301, headers={"x-amz-bucket-region": "ap-south-1"})
    store.intercept = lambda request: moved if (request.method, request.path) == ("HEAD", "/my.lake") else None
    icegauge.configure(storage=store.settings() | {"s3.resolve-region": "true"})
    icegauge.scan("s3://my.lake/t")
    assert store.identities() == {"", "own/ap-south-1"}


@pytest.mark.parametrize("has_versioning", [False, True])
def test_oss_takes_a_copy_but_a_commit_only_where_it_cannot_overwrite(icegauge, store, table, has_versioning):
    store.has_oss_versioning = has_versioning
    store.objects["lake/t/metadata/v9.metadata.json"] = store.objects.pop(name_of(table.metadata_file))
    keys = {"oss.access-key-id": "own", "oss.access-key-secret": "hunter2"}
    icegauge.configure(storage=keys | {"oss.endpoint": "http://oss.test", "s3.proxy-uri": store.url})
    icegauge.run("relocate", "oss://lake/t", "--to", "oss://lake/copy")
    icegauge.scan("oss://lake/copy")

    mended = icegauge.run("relocate", "oss://lake/t", status=2 if has_versioning else 0)
    assert ("versioning" in mended.stderr) == has_versioning
    assert ("lake/t/metadata/v10.metadata.json" in store.objects) != has_versioning
    assert not [name for name in store.objects if "probe" in name]


@pytest.mark.parametrize(("folder", "slashes"), [("t", "//"), ("copy", "//"), ("copy", "/")])
def test_a_table_with_doubled_slashes_is_relocated_where_it_lies(icegauge, store, doubled, folder, slashes):
    store.objects = {name.replace("/t//", f"/{folder}{slashes}"): content for name, content in doubled.objects.items()}
    icegauge.configure(storage=store.settings())
    latest = icegauge.run("relocate", f"s3://lake/{folder}").stdout.splitlines()[-1]
    assert icegauge.scan(f"s3://lake/{folder}")["table"]["metadata_file"] == latest
    # Other engines take a path as it is.
    for location in live_paths(store, latest):
        assert name_of(location) in store.objects


def live_paths(store, metadata_file):
    def records(location):
        return fastavro.reader(io.BytesIO(store.objects[name_of(location)]))

    snapshot = json.loads(store.objects[name_of(metadata_file)])["snapshots"][-1]
    manifests = [manifest["manifest_path"] for manifest in records(snapshot["manifest-list"])]
    paths = [entry["data_file"]["file_path"] for manifest in manifests for entry in records(manifest)]
    assert len(paths) == 12
    return paths


def test_a_commit_between_the_listing_and_the_version_hint_is_followed(icegauge, store, table):
    folder, newest = "lake/t/metadata", store.objects[name_of(table.metadata_file)]
    oldest = store.objects[min(name for name in store.objects if name.endswith(".metadata.json"))]
    store.objects = {name: it for name, it in store.objects.items() if not name.endswith(".metadata.json")}
    store.objects |= {f"{folder}/v1.metadata.json": oldest, f"{folder}/version-hint.text": b"1"}

    def commit(request):
        if request.path.endswith("version-hint.text"):
            store.objects |= {f"{folder}/v2.metadata.json": newest, f"{folder}/version-hint.text": b"2"}

    store.intercept = commit
    icegauge.configure(storage=store.settings())
    assert icegauge.scan("s3://lake/t")["table"]["metadata_file"].endswith("v2.metadata.json")
