"""Each version's proxies have the real libraries' entry points, and pass every call unchanged."""

import pytest

from cushim.build_shim.folder import packaged
from cushim.headers import pinned_versions
from support.fakes import build, echo

VERSIONS = ["11.8", "12.2", "12.8", "13.0", str(pinned_versions()[-1])]
each_version = pytest.mark.parametrize("version", VERSIONS)


def check_runtime(proxies, library):
    real = build.headers(library["cuda"]).runtime_library
    assert len(echo.exports(real)) > 300
    assert echo.exports(proxies.path / library["file"]) == echo.exports(real)
    assert echo.soname(proxies.path / library["file"]) == echo.soname(real)
    # Not as the default version, so that only references to this major bind to it.
    preloaded = {name.replace("@@", "@") for name in echo.exports(real)}
    assert echo.exports(proxies.path / library["preload"]) == preloaded | {"dlsym"}


@each_version
def test_the_runtime_proxy_has_exactly_the_real_exports(version):
    proxies = build.proxies(version)
    (library,) = proxies.manifest["runtimes"]
    assert library["cuda"] == version
    check_runtime(proxies, library)


def test_the_package_has_each_majors_newest_runtime():
    newest = {version.major: str(version) for version in pinned_versions()}
    libraries = packaged().manifest["runtimes"]
    assert [library["cuda"] for library in libraries] == list(newest.values())
    for library in libraries:
        check_runtime(packaged(), library)


@each_version
def test_the_driver_proxy_has_all_that_the_headers_declare(version):
    declared, _ = echo.names(version)
    driver = build.proxies(version).driver
    assert len(declared) > 500
    assert set(declared) - echo.exports(driver) == set()
    assert echo.soname(driver) == "libcuda.so.1"


def test_the_driver_proxy_for_13_0_has_every_name_of_driver_580():
    assert set(build.driver_exports()) - echo.exports(build.proxies("13.0").driver) == set()
    assert set(build.driver_exports()) - echo.exports(packaged().driver) == set()


@each_version
@pytest.mark.parametrize("mode", ["idle", "recording", "preloaded"])
def test_every_entry_point_passes_arguments_and_results_unchanged(lab, version, mode):
    lab = lab.but(cuda=version, driver=None, cupti=None, runtime=None)
    folder, lib = echo.folder(version), lab.proxies.lib
    caller = folder / "caller"
    through_proxies = {"LD_LIBRARY_PATH": f"{lib}:{lib}/runtime:{folder}"}
    if mode == "idle":
        run = lab.bare(caller, env=through_proxies)
    elif mode == "recording":
        run = lab.measure(caller, env=through_proxies, start="call:cuInit", measure="calls")
    else:
        options = ["--start", "call:cuInit", "--measure", "calls"]
        run = lab.wrap(caller, env={"LD_LIBRARY_PATH": folder}, options=options)

    driver, runtime = echo.names(version)
    assert run.stdout == f"{2 * len(driver + runtime)} calls, 0 mistakes\n", run
    assert run.status == 0
    if mode == "idle":
        assert run.stderr == ""
    else:
        declared = echo.prototypes(version)
        assert run.calls == {name: 2 for name in driver + runtime if name in declared}
