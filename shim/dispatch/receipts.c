#include "dispatch/receipts.h"

#include <sys/mman.h>

#include "dispatch/bind.h"

/* A context's memory is pinned only while it lives, so no two may share a page. */
#define MAX_CONTEXTS 64
#define PAGE_BYTES (RECEIPTS_PER_CONTEXT * sizeof(uint32_t))
#define REGISTER_DEVICEMAP 2

static uint32_t *page_of(void *context)
{
    static struct page {
        void *context;
        uint32_t *words;
    } pages[MAX_CONTEXTS];
    struct page *page = pages;
    while (page < pages + MAX_CONTEXTS && page->words && page->context != context) {
        page++;
    }
    if (page < pages + MAX_CONTEXTS && !page->words) {
        void *words =
            mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        *page = (struct page){context, words == MAP_FAILED ? NULL : words};
    }
    return page < pages + MAX_CONTEXTS ? page->words : NULL;
}

void receipt_open(struct receipt *receipt, void *context, unsigned index)
{
    bool has_calls = driver.write_value && driver.host_register && driver.device_address;
    uint32_t *words = has_calls ? page_of(context) : NULL;
    uint64_t address = 0;
    /* A context that was reset has the same handle, and has forgotten the page. */
    if (words && driver.device_address(&address, words, 0) != 0 &&
        (driver.host_register(words, PAGE_BYTES, REGISTER_DEVICEMAP) != 0 ||
         driver.device_address(&address, words, 0) != 0)) {
        words = NULL;
    }
    receipt->address = address + index * sizeof *words;
    receipt->word = words ? words + index : NULL;
}

bool receipt_ask(struct receipt *receipt, void *stream, uint64_t number)
{
    return receipt->word && driver.write_value(stream, receipt->address, (uint32_t)number, 0) == 0;
}

uint64_t receipt_read(const struct receipt *receipt, uint64_t highest)
{
    const volatile uint32_t *word = receipt->word;
    uint32_t behind = word ? (uint32_t)highest - __atomic_load_n(word, __ATOMIC_ACQUIRE) : 0;
    return word && behind <= highest ? highest - behind : 0;
}
