import re
from base64 import b64encode
from datetime import datetime, timedelta, timezone

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from credbroker import BrokerError, Client


def self_signed(name):
    key = ec.generate_private_key(ec.SECP256R1())
    subject, now = x509.Name.from_rfc4514_string("CN=" + name), datetime.now(timezone.utc)
    cert = (
        x509.CertificateBuilder(
            subject, subject, key.public_key(), 1, now - timedelta(hours=1), now + timedelta(hours=1)
        )
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()), cert.public_bytes(
        Encoding.PEM
    )


SERVER, OLD, NEW = map(self_signed, ["broker.test", "old.test", "new.test"])


@pytest.fixture
def files(broker, tmp_path):
    broker.kill()
    broker.start(grpc.ssl_server_credentials([SERVER], OLD[1] + NEW[1], require_client_auth=True))
    paths = {name: tmp_path / f"{name}.pem" for name in ("ca", "key", "cert")}
    for path, content in zip(paths.values(), (SERVER[1], *OLD), strict=True):
        path.write_bytes(content)
    return paths


def test_a_reissued_certificate_is_used_once_both_of_its_files_are_there(broker, files, caplog):
    with Client(broker.address, server_name="broker.test", **files) as client:
        assert client.whoami().caller == "old.test"
        for step in (files["key"].unlink, lambda: files["key"].write_bytes(NEW[0])):
            step()
            assert [client.whoami().caller for _ in range(2)] == ["old.test"] * 2
        files["cert"].write_bytes(NEW[1])
        assert client.whoami().caller == "new.test"
    assert [str(files["key"]) in message for message in caplog.messages] == [True, True]


@pytest.mark.parametrize(("name", "content"), [("ca", b""), ("ca", OLD[1] + NEW[1][:99]), ("key", NEW[0])])
def test_a_bad_file_at_the_start_is_named(broker, files, name, content):
    files[name].write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}.pem"):
        Client(broker.address, **files)


@pytest.mark.parametrize("key", [OLD[0].decode(), b64encode(OLD[0]).decode()], ids=["pem", "base64"])
def test_a_key_given_in_place_of_its_path_is_not_quoted(broker, files, key):
    with pytest.raises(ValueError, match="paths") as caught:
        Client(broker.address, **files | {"key": key})
    assert key[30:60] not in str(caught.value)


def test_files_saved_on_windows_work(broker, files):
    for path in files.values():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    with Client(broker.address, server_name="broker.test", **files) as client:
        assert client.whoami().caller == "old.test"


def test_a_broker_of_another_name_is_not_trusted(broker, files):
    with (
        Client(broker.address, server_name="other.test", timeout=3, **files) as client,
        pytest.raises(BrokerError) as caught,
    ):
        client.whoami()
    assert caught.value.reason is None
    assert re.search("other.test|(?i:hostname|verif)", caught.value.message)
