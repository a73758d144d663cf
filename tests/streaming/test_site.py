"""Reading a Hadoop site's XML files."""

import pytest

from mapreduce.errors import JobError
from mapreduce.storage.hdfs.site import Site
from tests.support.hadoop.hdfs import site_xml


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))

    def load(text):
        (tmp_path / "core-site.xml").write_text(text)
        return Site.load()

    return load


def test_includes_and_variables_are_followed(load, tmp_path, monkeypatch):
    monkeypatch.setenv("SITE_PORT", "9000")
    properties = {"fs.defaultFS": "hdfs://${host}:${env.SITE_PORT}", "host": "${env.UNSET:-nn}"}
    (tmp_path / "more.xml").write_text(site_xml(properties | {"dfs.blocksize": "256m"}))
    site = load(
        '<configuration xmlns:xi="http://www.w3.org/2001/XInclude">'
        '<xi:include href="more.xml"/></configuration>'
    )
    assert site.authority("") == "nn:9000"
    assert site.number("dfs.blocksize") == 256 << 20


@pytest.mark.parametrize(
    ("properties", "written", "addresses"),
    [
        ({}, "nn", ["http://nn:9870"]),
        ({"dfs.namenode.http-address": "0.0.0.0:50070"}, "nn:9000", ["http://nn:50070"]),
        ({"dfs.http.policy": "HTTPS_ONLY"}, "nn", ["https://nn:9871"]),
        (
            {
                "dfs.ha.namenodes.site": "a, b",
                "dfs.namenode.rpc-address.site.a": "one:8020",
                "dfs.namenode.rpc-address.site.b": "two:8020",
                "dfs.namenode.http-address.site.b": "web:80",
            },
            "site",
            ["http://one:9870", "http://web:80"],
        ),
    ],
)
def test_where_webhdfs_is(load, properties, written, addresses):
    site = load(site_xml(properties))
    assert site.web_addresses(site.authority(written)) == addresses


def test_a_broken_file_and_a_missing_default_are_named(load):
    with pytest.raises(JobError, match=r"core-site\.xml: no element found: line 1"):
        load("<configuration>")
    with pytest.raises(JobError, match=r"fs\.defaultFS"):
        load("<configuration/>").authority("")
