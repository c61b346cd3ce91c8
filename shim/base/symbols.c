#include "base/symbols.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/loader.h"

#ifdef __x86_64__
#define JUMP_SLOT R_X86_64_JUMP_SLOT
#define GLOBAL_DATA R_X86_64_GLOB_DAT
#else
#define JUMP_SLOT R_AARCH64_JUMP_SLOT
#define GLOBAL_DATA R_AARCH64_GLOB_DAT
#endif

struct page {
    uintptr_t start;
    uintptr_t size;
    int protection;
};

static int find_protection(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size;
    struct page *page = data;
    bool sealed = false;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = (object->dlpi_addr + segment->p_vaddr) & -page->size;
        uintptr_t end = object->dlpi_addr + segment->p_vaddr + segment->p_memsz;
        if (segment->p_type == PT_LOAD && start <= page->start && page->start < end) {
            page->protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                               (segment->p_flags & PF_X ? PROT_EXEC : 0);
        } else if (segment->p_type == PT_GNU_RELRO) {
            sealed = start <= page->start && page->start < (end & -page->size);
        }
    }
    if (page->protection && sealed) {
        page->protection = PROT_READ;
    }
    return page->protection;
}

static void overwrite(uintptr_t *word, uintptr_t value)
{
    struct page page = {.size = (uintptr_t)getpagesize()};
    page.start = (uintptr_t)word & -page.size;
    /* It stays executable throughout: another thread may be running code in this page. */
    if (dl_iterate_phdr(find_protection, &page) &&
        mprotect((void *)page.start, page.size, page.protection | PROT_WRITE) == 0) {
        __atomic_store_n(word, value, __ATOMIC_RELEASE);
        mprotect((void *)page.start, page.size, page.protection);
    }
}

/* Only the hash tables know how long the symbol table is. */
static size_t count_symbols(struct link_map *object)
{
    const uint32_t *hash = loader_table(object->l_addr, object->l_ld, DT_HASH);
    if (hash) {
        return hash[1];
    }
    hash = loader_table(object->l_addr, object->l_ld, DT_GNU_HASH);
    if (!hash) {
        return 0;
    }
    const uint32_t *buckets = hash + 4 + 2 * (size_t)hash[2];
    const uint32_t *chains = buckets + hash[0];
    uint32_t last = 0;
    for (uint32_t i = 0; i < hash[0]; i++) {
        last = buckets[i] > last ? buckets[i] : last;
    }
    while (last && !(chains[last - hash[1]] & 1)) {
        last++;
    }
    return (size_t)last + 1;
}

void symbols_retarget(struct link_map *object,
                      void *(*choose)(const char *name, void *address, void *data), void *data)
{
    ElfW(Sym) *symbols = loader_table(object->l_addr, object->l_ld, DT_SYMTAB);
    const char *names = loader_table(object->l_addr, object->l_ld, DT_STRTAB);
    for (size_t i = 1, count = count_symbols(object); i < count; i++) {
        ElfW(Sym) *symbol = &symbols[i];
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF) {
            continue;
        }
        void *address = (void *)(object->l_addr + symbol->st_value);
        void *chosen = choose(names + symbol->st_name, address, data);
        if (chosen != address) {
            overwrite(&symbol->st_value, chosen ? (uintptr_t)chosen - object->l_addr : 0);
        }
    }
}

static void redirect_in(struct link_map *object, long table, long table_size, size_t skip,
                        void *(*choose)(const char *name))
{
    const ElfW(Rela) *relocations = loader_table(object->l_addr, object->l_ld, table);
    const ElfW(Sym) *symbols = loader_table(object->l_addr, object->l_ld, DT_SYMTAB);
    const char *names = loader_table(object->l_addr, object->l_ld, DT_STRTAB);
    size_t count = relocations ? loader_tag(object->l_ld, table_size) / sizeof *relocations : 0;
    for (size_t i = skip; i < count; i++) {
        uint64_t info = relocations[i].r_info;
        if (ELF64_R_TYPE(info) != JUMP_SLOT && ELF64_R_TYPE(info) != GLOBAL_DATA) {
            continue;
        }
        /* Most are the object's own, in a library of C++, and their names need not be read in. */
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(info)];
        void *replacement = symbol->st_shndx == SHN_UNDEF ? choose(names + symbol->st_name) : NULL;
        if (replacement) {
            overwrite((uintptr_t *)(object->l_addr + relocations[i].r_offset),
                      (uintptr_t)replacement);
        }
    }
}

void symbols_redirect(struct link_map *object, void *(*choose)(const char *name))
{
    size_t nameless = loader_tag(object->l_ld, DT_RELACOUNT);
    redirect_in(object, DT_JMPREL, DT_PLTRELSZ, 0, choose);
    redirect_in(object, DT_RELA, DT_RELASZ, nameless, choose);
}
