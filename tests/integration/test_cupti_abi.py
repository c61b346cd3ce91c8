"""The shim declares the parts of CUPTI and NVTX that it uses. They must agree with the headers."""

import subprocess

import pytest

from cushim.generator.sources import SHIM
from cushim.headers import fetch_wheel
from support.fakes import build

WORK = {"kind": "kind", "start": "start", "end": "end", "device": "deviceId", "stream": "streamId"}
TRANSFER = WORK | {"bytes": "bytes"}
COPY = TRANSFER | {"direction": "copyKind", "source": "srcKind", "destination": "dstKind"}
PLAIN = {"plain.correlation": "correlationId", "plain.graph": "graphId"}
CUPTI_FIELDS = {
    ("activity_kernel", "KERNEL_RECORD"): WORK
    | {f"{part}[{i}]": part + axis for part in ("grid", "block") for i, axis in enumerate("XYZ")}
    | {
        "registers": "registersPerThread",
        "context": "contextId",
        "static_shared": "staticSharedMemory",
        "dynamic_shared": "dynamicSharedMemory",
        "correlation": "correlationId",
        "name": "name",
        "graph": "graphId",
    },
    ("activity_transfer", "COPY_RECORD"): COPY | PLAIN,
    ("activity_transfer", "FILL_RECORD"): TRANSFER | PLAIN | {"plain.memset_memory": "memoryKind"},
    ("activity_transfer", "PEER_RECORD"): COPY
    | {"peer.correlation": "correlationId", "peer.graph": "graphId"},
    ("callback_data", "CUpti_CallbackData"): {
        "site": "callbackSite",
        "user_data": "correlationData",
        "correlation": "correlationId",
    },
}
CUPTI_VALUES = {
    "KIND_KERNEL": "CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL",
    "KIND_COPY": "CUPTI_ACTIVITY_KIND_MEMCPY",
    "KIND_PEER_COPY": "CUPTI_ACTIVITY_KIND_MEMCPY2",
    "KIND_MEMSET": "CUPTI_ACTIVITY_KIND_MEMSET",
    "DOMAIN_DRIVER": "CUPTI_CB_DOMAIN_DRIVER_API",
    "FLUSH_FORCED": "CUPTI_ACTIVITY_FLAG_FLUSH_FORCED",
    "ERROR_OTHER_CLIENT": "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED",
    "0": "CUPTI_API_ENTER",
}

NVTX_WHEELS = [
    ("nvidia-nvtx-cu11", "11.8.86"),
    ("nvidia-nvtx-cu12", "12.2.140"),
    ("nvidia-nvtx-cu12", "12.8.90"),
    ("nvidia-nvtx", "13.0.85"),
    build.NVTX_WHEEL,
]
NVTX_FIELDS = {
    ("attributes", "nvtxEventAttributes_t"): {
        "size": "size",
        "message_type": "messageType",
        "message": "message",
    },
    ("callback_tables", "NvtxExportTableCallbacks"): {"get": "GetModuleFunctionTable"},
}
NVTX_VALUES = {
    "sizeof(struct attributes)": "NVTX_EVENT_ATTRIB_STRUCT_SIZE",
    "MESSAGE_ASCII": "NVTX_MESSAGE_TYPE_ASCII",
    "MESSAGE_WIDE": "NVTX_MESSAGE_TYPE_UNICODE",
    "MESSAGE_REGISTERED": "NVTX_MESSAGE_TYPE_REGISTERED",
    "EXPORT_CALLBACKS": "NVTX_ETID_CALLBACKS",
    "MODULE_CORE": "NVTX_CB_MODULE_CORE",
    "MODULE_DOMAINS": "NVTX_CB_MODULE_CORE2",
    "start_described": "core[NVTX_CBID_CORE_RangeStartEx]",
    "start_ascii": "core[NVTX_CBID_CORE_RangeStartA]",
    "start_wide": "core[NVTX_CBID_CORE_RangeStartW]",
    "end": "core[NVTX_CBID_CORE_RangeEnd]",
    "push_described": "core[NVTX_CBID_CORE_RangePushEx]",
    "push_ascii": "core[NVTX_CBID_CORE_RangePushA]",
    "push_wide": "core[NVTX_CBID_CORE_RangePushW]",
    "pop_default": "core[NVTX_CBID_CORE_RangePop]",
    "start_in": "domains[NVTX_CBID_CORE2_DomainRangeStartEx]",
    "end_in": "domains[NVTX_CBID_CORE2_DomainRangeEnd]",
    "push_in": "domains[NVTX_CBID_CORE2_DomainRangePushEx]",
    "pop": "domains[NVTX_CBID_CORE2_DomainRangePop]",
    "keep_in": "domains[NVTX_CBID_CORE2_DomainRegisterStringA]",
    "keep_wide_in": "domains[NVTX_CBID_CORE2_DomainRegisterStringW]",
    "make_domain": "domains[NVTX_CBID_CORE2_DomainCreateA]",
    "keep_wide": "domains[NVTX_CBID_CORE2_DomainCreateW]",
}

PAYLOAD_FIELDS = {
    ("nvtx_segment", "nvtxExtModuleSegment_t"): {"count": "slotCount", "slots": "functionSlots"},
    ("nvtx_extension", "nvtxExtModuleInfo_t"): {
        "module": "moduleId",
        "compatibility": "compatId",
        "segment_count": "segmentsCount",
        "segments": "segments",
    },
    ("payload", "nvtxPayloadData_t"): {"schema": "schemaId", "size": "size", "bytes": "payload"},
    ("schema", "nvtxPayloadSchemaAttr_t"): {
        "given": "fieldMask",
        "name": "name",
        "entries": "entries",
        "entry_count": "numEntries",
        "id": "schemaId",
    },
    ("schema_entry", "nvtxPayloadSchemaEntry_t"): {
        "flags": "flags",
        "type": "type",
        "length": "arrayOrUnionDetail",
        "offset": "offset",
    },
}
PAYLOAD_VALUES = {
    "sizeof(struct schema_entry)": "sizeof(nvtxPayloadSchemaEntry_t)",
    "sizeof(struct payload)": "sizeof(nvtxPayloadData_t)",
    "TYPE_UTF8": "NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8",
    "IS_FIXED": "NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE",
    "IS_TERMINATED": "NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED",
    "FIRST_MADE_ID": "NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START",
}


def disagreements(folder, includes, fields, values, flags):
    pairs = list(values.items())
    for (ours, theirs), names in fields.items():
        for our, their in names.items():
            pairs.append((f"offsetof(struct {ours}, {our})", f"offsetof({theirs}, {their})"))
            pairs.append(
                (f"sizeof ((struct {ours} *)0)->{our}", f"sizeof (({theirs} *)0)->{their}")
            )
    (folder / "check.c").write_text(
        "".join(f"#include <{name}>\n" for name in ("stddef.h", "stdio.h", *includes))
        + "int main(void) {\n"
        + "".join(f'if ((size_t)({a}) != (size_t)({b})) puts("{a}, {b}");\n' for a, b in pairs)
        + "}\n"
    )
    # The shim's functions are compared by address, and never called.
    linking = ["-no-pie", "-Wl,--unresolved-symbols=ignore-all", "-Wl,-z,lazy"]
    build.cc("-O0", f"-I{SHIM}", *flags, "check.c", *linking, "-o", "check", cwd=folder)
    return subprocess.check_output([folder / "check"], text=True, timeout=60).splitlines()


def cupti_flags(version):
    include = build.cupti_include(version)
    return [f"-isystem{include}", *build.include_flags(version), *build.newest_records(version)]


@pytest.mark.parametrize("version", build.CUPTI_WHEELS)
def test_cuptis_layouts_and_constants_are_the_shims(tmp_path, version):
    includes = ["measure/cupti/cupti.h", "cupti_activity.h"]
    assert disagreements(tmp_path, includes, CUPTI_FIELDS, CUPTI_VALUES, cupti_flags(version)) == []


def test_a_field_that_moved_would_be_noticed(tmp_path):
    fields = {("activity_kernel", "KERNEL_RECORD"): {"start": "end"}}
    includes = ["measure/cupti/cupti.h", "cupti_activity.h"]
    assert len(disagreements(tmp_path, includes, fields, {}, cupti_flags("13.0"))) == 1


@pytest.mark.parametrize("wheel", NVTX_WHEELS, ids=lambda wheel: wheel[1])
def test_nvtxs_layouts_and_callback_ids_are_the_shims(tmp_path, wheel):
    flags = [f"-isystem{next(fetch_wheel(*wheel).glob('nvidia/*/include'))}", "-DNVTX_NO_IMPL"]
    includes = ["measure/nvtx/nvtx.c", "nvtx3/nvToolsExt.h"]
    assert disagreements(tmp_path, includes, NVTX_FIELDS, NVTX_VALUES, flags) == []


@pytest.mark.parametrize("wheel", NVTX_WHEELS[-2:], ids=lambda wheel: wheel[1])
def test_the_layouts_of_nvtxs_payloads_are_the_shims(tmp_path, wheel):
    flags = [f"-isystem{next(fetch_wheel(*wheel).glob('nvidia/*/include'))}"]
    includes = ["measure/nvtx/payload.c", "measure/nvtx/nvtx.h", "nvtx3/nvToolsExtPayload.h"]
    assert disagreements(tmp_path, includes, PAYLOAD_FIELDS, PAYLOAD_VALUES, flags) == []
