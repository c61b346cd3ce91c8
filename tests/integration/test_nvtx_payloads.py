"""NVTX ranges that begin or end with a payload."""

import pytest

from support.scripted import on_fakes

RANGES = r"""
#include <nvtx3/nvToolsExtPayload.h>
#include <stddef.h>
#include "program.h"

static nvtxDomainHandle_t domain;
struct blob {
    int number;
    nvtxStringHandle_t registered;
    char text[4];
};

static uint64_t define(const char *name, uint64_t id, nvtxPayloadSchemaEntry_t entry)
{
    nvtxPayloadSchemaEntry_t entries[] = {{.type = NVTX_PAYLOAD_ENTRY_TYPE_INT}, entry};
    nvtxPayloadSchemaAttr_t schema = {
        .fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES |
                     (id ? NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID : 0),
        .name = name, .entries = entries, .numEntries = 2, .schemaId = id};
    uint64_t made = nvtxPayloadSchemaRegister(domain, &schema);
    return id ? id : made;
}

int main(void)
{
    use_device(0);
    CUfunction work = kernel("work");
    domain = nvtxDomainCreateA("NCCL");
    struct blob blob = {1, nvtxDomainRegisterStringA(domain, "registered"), "text"};
    nvtxPayloadSchemaEntry_t message = {
        .flags = NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE,
        .type = NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE,
        .offset = offsetof(struct blob, registered)};
    nvtxPayloadData_t registered = {define(NULL, 1 << 24, message), sizeof blob, &blob};
    message.type = NVTX_PAYLOAD_ENTRY_TYPE_CSTRING;
    message.offset = offsetof(struct blob, text);
    message.arrayOrUnionDetail = sizeof blob.text;
    nvtxPayloadData_t embedded = {define(NULL, 0, message), sizeof blob, &blob};
    message.offset = sizeof blob;
    nvtxPayloadData_t outside = {define("layout", 0, message), sizeof blob, &blob};
    nvtxEventAttributes_t plain = {.version = NVTX_VERSION, .size = sizeof plain,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII};
    launch(work, US);
    for (int i = 0; i < 2000 && nvtxDomainIsEnabled(domain); i++) {
        plain.message.ascii = "ncclCommInitRank";
        nvtxDomainRangePushEx(domain, &plain);
        nvtxRangePushPayload(domain, &registered, 1);
        launch(work, US);
        nvtxDomainRangePop(domain);
        launch(work, US);
        nvtxRangePopPayload(domain, &embedded, 1);
    }
    plain.message.ascii = "started";
    nvtxRangeId_t first = nvtxDomainRangeStartEx(domain, &plain);
    nvtxRangeId_t second = nvtxRangeStartPayload(domain, &embedded, 1);
    launch(work, US);
    nvtxRangeEndPayload(domain, first, NULL, 0);
    nvtxRangePushPayload(domain, &outside, 1);
    nvtxRangePushPayload(domain, NULL, 0);
    launch(work, US);
    nvtxRangePopPayload(domain, NULL, 0);
    nvtxRangePopPayload(domain, NULL, 0);
    nvtxDomainRangeEnd(domain, second);
    print_result();
}
"""


@on_fakes
def test_every_form_of_range_closes_and_has_its_name(lab, place):
    lab = lab if place == "fake" else lab.but(sanitizer=place)
    run = lab.measure(lab.compile(RANGES))
    assert (run.status, run.stderr, run.process["warnings"]) == (0, "", []), run
    assert {row["domain"] for row in run.process["ranges"]} == {"NCCL"}
    assert {row["name"]: (row["count"], row["kernels"]) for row in run.process["ranges"]} == {
        "ncclCommInitRank": (2000, 4000),
        "registered": (2000, 2000),
        "started": (1, 1),
        "text": (1, 2),
        "layout": (1, 1),
        "<payload>": (1, 1),
    }


@pytest.mark.parametrize(("name", "launches"), [("ncclCommInitRank", 2), ("registered", 1)])
def test_such_a_range_opens_and_closes_a_window(lab, name, launches):
    run = lab.measure(lab.compile(RANGES), start=f"nvtx:{name}", stop=f"nvtx:{name}")
    assert [(each["stop"], each["launches"]) for each in run.process["windows"]] == [
        (f"nvtx:{name}", launches)
    ]
