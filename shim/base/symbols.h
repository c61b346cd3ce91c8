/* Edits the symbol tables of loaded objects: in this process's memory, never on disk.
 * Where the system forbids it, nothing changes. Any thread; no lock of ours held. */
#pragma once

#include <link.h>

/* Gives each function that the object exports the address that `choose` returns for it.
 * NULL hides it, so that lookups go on to the next object as if it had never been there. */
void symbols_retarget(struct link_map *object,
                      void *(*choose)(const char *name, void *address, void *data), void *data);

/* Makes the object's calls to an imported function go to what `choose` returns, unless NULL. */
void symbols_redirect(struct link_map *object, void *(*choose)(const char *name));
