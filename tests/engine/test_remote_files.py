"""Reading remote files: layouts, the cache, replaced files and certificates."""

import shutil
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import rasterio.shutil
from rasterio.io import MemoryFile

from kgvsf import InputError, Progress, ServiceError
from kgvsf.sources.cache import Cache
from kgvsf.sources.imagery import remote_raster
from kgvsf.sources.imagery.remote_raster import RemoteRaster
from tests.support import landscape
from tests.support.scenes import DAY, LEGACY, Product, encode, truth
from tests.support.services import Services

BOX = landscape.grid((300, 203))
WHOLE = slice(0, 300), slice(0, 203)


def noise(bits=16):
    kind = np.uint8 if bits <= 8 else np.uint16
    return np.random.default_rng(bits).integers(2**bits, size=BOX.shape.yx).astype(kind)


def read(services, name="a.tif", window=WHOLE):
    url = f"{services.url}/cogs/x/{name}"
    raster = RemoteRaster(url, lambda url, _: url, Cache("imagery"), Progress())
    with ThreadPoolExecutor(1) as pool:  # a new thread has a new session
        return pool.submit(raster.read, window).result()


def converted(content, driver, **options):
    with MemoryFile(content) as source, MemoryFile() as target:
        rasterio.shutil.copy(source.name, target.name, driver=driver, **options)
        return target.read()


@pytest.mark.parametrize("bits", [1, 4, 7, 9, 12, 15])
def test_packed_values_are_exact_in_tiles_and_in_strips_of_odd_width(services, bits):
    tiled = encode(BOX, noise(bits), compress="deflate", nbits=bits, blocksize=128)
    strips = converted(tiled, "GTiff", compress="deflate", nbits=bits, blockysize=64)
    for name, content in {"tiled.tif": tiled, "strips.tif": strips}.items():
        assert remote_raster._layout_from_header(content).packed_bits == bits
        services.files[f"/cogs/x/{name}"] = content
        assert np.array_equal(read(services, name), noise(bits))


def test_15_bit_bands_cost_a_header_and_a_block_and_then_nothing(services, fetch):
    options = {"compress": "deflate", "blocksize": 512}
    services.planetary.append(Product(DAY, landscape.grid(512), **LEGACY, options=options, bits=15))
    for requests in (2, 0):
        services.log.clear()
        assert np.array_equal(fetch()[0][0], truth())
        assert len(services.calls("B04.tif")) == requests


@pytest.mark.parametrize("name", ["a.tif", "a.jp2"])
def test_files_that_gdal_reads_are_cached_whole(services, name):
    content = encode(BOX, noise(), compress="zstd")
    if name.endswith("jp2"):
        content = converted(content, "JP2OpenJPEG", codec="JP2", reversible="YES", quality=100)
    services.files[f"/cogs/x/{name}"] = content
    assert np.array_equal(read(services, name), noise())
    services.log.clear()
    assert np.array_equal(read(services, name), noise())
    assert not services.log


def test_an_outage_under_gdal_is_not_damage(services):
    services.files["/cogs/x/a.tif"] = encode(BOX, noise(), compress="zstd")
    services.fault = lambda path: 503 if len(services.log) > 1 else None
    with pytest.raises(ServiceError, match="HTTP 503") as caught:
        read(services)
    assert not caught.value.is_loss


@pytest.mark.parametrize("compress", ["deflate", "zstd"])
@pytest.mark.parametrize("sign", ["item", "server", "age"])
def test_a_replaced_file_is_read_anew_and_never_mixed(services, fetch, monkeypatch, sign, compress):
    big = landscape.grid(640)
    product = Product(DAY, big, options={"compress": compress, "blocksize": 512})
    services.earth_search.append(product)
    area = big[:40, 480:510]
    fetch(area)
    product.brightness, services.files = 1.5, {}
    if sign == "item":
        updated = {"updated": "2024-01-01T00:00:00Z"}
        services.edit_item = lambda item: item | {"properties": item["properties"] | updated}
    elif sign == "server":  # the 10 m bands need another block; the rest are wholly cached
        area = big[:40, 480:540]
    else:
        monkeypatch.setattr(remote_raster, "TRUSTED_SECONDS", -1)
    assert np.array_equal(fetch(area)[0][0], (truth(area) * 1.5).astype(np.uint16))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_an_organisations_certificate_serves_all_reads(monkeypatch, tmp_path, variable):
    """OpenSSL takes SSL_CERT_FILE for the system's store, which requests alone would ignore."""
    if variable == "SSL_CERT_FILE" and sys.platform != "linux":
        pytest.skip("the system's store is not OpenSSL's")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext"
    names = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)
    with closing(Services(tls)) as secure:
        secure.files["/cogs/x/a.tif"] = encode(BOX, noise(), compress="zstd")
        with pytest.raises(ServiceError, match="certificate is not trusted"):
            read(secure)
        monkeypatch.setenv(variable, str(certificate))
        assert np.array_equal(read(secure), noise())
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "mistyped.pem"))
        with pytest.raises(InputError, match="REQUESTS_CA_BUNDLE"):
            read(secure, "b.tif")
    assert ssl.SSLContext.__module__ == "ssl"
