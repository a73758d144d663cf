"""Gets the working tree into the image that a cluster's nodes run."""

import hashlib
import io
import json
import os
import tarfile

from tests.support.kind.commands import REPOSITORY, run

NAME, TAG = "mapreduce-operator", "kind"
IMAGE = f"{NAME}:{TAG}"
_CURRENT = f"docker.io/library/{IMAGE}"
_LOADED = f"{_CURRENT}-loaded"
_CTR = ("ctr", "--namespace", "k8s.io")
_PROJECT = f"{NAME}:project"
_PYTHON = os.environ.get("IMAGE_PYTHON")
_BUILD = ("docker", "build", *([f"--build-arg=PYTHON={_PYTHON}"] if _PYTHON else []))
# The marks hide what the loaded image has in these folders.
_PACK_PROJECT = """
cd /project
for package in lib/*/site-packages/mapreduce*; do touch $package/.wh..wh..opq; done
tar -c --transform 's,^,usr/local/,' bin lib
"""


def build():
    run(*_BUILD, "--tag", IMAGE, REPOSITORY)


def load(cluster):
    run("kind", "load", "docker-image", "--name", cluster.name, IMAGE)
    for node in cluster.nodes:
        node.run(*_CTR, "images", "tag", "--force", _CURRENT, _LOADED)
    (cluster.folder / "built-from").write_text(_what_needs_a_build())


def is_loaded(cluster):
    return (cluster.folder / "built-from").exists() and cluster.kubeconfig.exists()


def refresh(cluster):
    """Loading copies the whole image to each node, so the project alone goes as one small layer."""
    if (cluster.folder / "built-from").read_text() != _what_needs_a_build():
        build()
        load(cluster)
        return
    run(*_BUILD, "--target=project", "--tag", _PROJECT, REPOSITORY)
    packer = ("docker", "run", "--rm", "--network=none", _PROJECT, "sh", "-ec", _PACK_PROJECT)
    archive = _with_layer(cluster.control_plane, run(*packer, text=False))
    for node in cluster.nodes:
        node.run(*_CTR, "images", "import", "--digests", "-", stdin=archive, text=False)


def name_also(cluster, name):
    for node in cluster.workers:
        node.run(*_CTR, "images", "tag", "--force", _CURRENT, name)


def _what_needs_a_build():
    files = (REPOSITORY / name for name in ("Dockerfile", "requirements.lock"))
    content = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(content).hexdigest() + (_PYTHON or "")


def _with_layer(node, layer):
    """An OCI archive of the loaded image plus a layer, without the blobs that nodes have."""
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def stored(digest):
        return json.loads(node.run(*_CTR, "content", "get", digest))

    def add(content, media_type):
        digest = hashlib.sha256(content).hexdigest()
        files[f"blobs/sha256/{digest}"] = content
        return {"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(content)}

    listing = node.run(*_CTR, "images", "list", f"name=={_LOADED}")
    _, media_type, digest, *_ = listing.splitlines()[1].split()
    manifest = stored(digest)
    config = stored(manifest["config"]["digest"])
    manifest["layers"].append(add(layer, "application/vnd.oci.image.layer.v1.tar"))
    config["rootfs"]["diff_ids"].append(manifest["layers"][-1]["digest"])
    config["history"].append({"created_by": "the working tree"})
    manifest["config"] = add(json.dumps(config).encode(), manifest["config"]["mediaType"])
    entry = add(json.dumps(manifest).encode(), media_type)
    entry["annotations"] = {"io.containerd.image.name": _CURRENT}
    files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": [entry]}).encode()
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()
