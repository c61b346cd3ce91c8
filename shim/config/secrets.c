#include "config/secrets.h"

#include <string.h>
#include <strings.h>

#include "config/typed.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define ALPHANUMERIC LOWER UPPER DIGITS
#define NAME_BYTES ALPHANUMERIC "_-."
#define SPACES " \t\r\n"
/* Keys are longer than this, and the words of a name are shorter. */
#define RANDOM_BYTES 16

/* Each list has a space after every word. A name holds a secret if its last word ends with one of
 * the first list, or is one of the second. */
#define SECRET_ENDINGS "token password passwd passphrase secret apikey accesskey secretkey "
#define SECRET_WORDS                                                                               \
    "key pass pw pwd pat auth authorization credential credentials creds cookie sig signature "
/* After these, a token is a language model's, a key is a dictionary's, and a pass is a round. */
#define HARMLESS_BEFORE                                                                            \
    "bos eos pad unk sep cls mask stop start end special per max min num n new first last next "   \
    "sort cache text label input output prompt metric column target forward backward no "
#define HARMLESS_VALUES "true false none null "
#define SCHEMES "bearer basic token "

/* The beginnings of well-known keys, and what else than letters and digits may follow. */
static const struct {
    const char *prefixes;
    const char *others;
} shapes[] = {
    {"hf_ api_org_ ghp_ gho_ ghu_ ghs_ ghr_ gsk_ r8_ npm_ sk_live_ xai- AKIA ASIA ", ""},
    {"sk- github_pat_ glpat- xoxb- xoxp- xoxa- nvapi- wandb_v1_ pypi- dckr_pat_ AIza ", "_-"},
    {"eyJ ya29. ", "_-.="},
};

struct span {
    const char *start;
    const char *end;
};

static size_t length_of(struct span span)
{
    return span.start ? (size_t)(span.end - span.start) : 0;
}

static bool is_among(char byte, const char *set)
{
    return byte && strchr(set, byte);
}

static bool is_listed(struct span word, const char *list, bool as_ending)
{
    for (size_t size; (size = strcspn(list, " ")); list += size + 1) {
        if ((as_ending ? length_of(word) >= size : length_of(word) == size) &&
            strncasecmp(word.end - size, list, size) == 0) {
            return true;
        }
    }
    return false;
}

/* Words are parted by punctuation, digits, or a capital as in apiKey. */
static struct span last_word(const char *name, const char *end)
{
    while (end > name && !is_among(end[-1], LOWER UPPER)) {
        end--;
    }
    const char *start = end;
    while (start > name && is_among(start[-1], LOWER UPPER) &&
           !(start < end && is_among(*start, UPPER) && is_among(start[-1], LOWER))) {
        start--;
    }
    return (struct span){start, end};
}

static bool names_secret(struct span name)
{
    struct span last = last_word(name.start, name.end);
    struct span before = last_word(name.start, last.start);
    if (is_listed(last, "keys tokens ", false)) {
        return is_listed(before, "api auth access secret ", false);
    }
    if (is_listed(last, "token key pass ", false) && *before.end != '.' &&
        is_listed(before, HARMLESS_BEFORE, false)) {
        return false;
    }
    /* PWD alone is the working folder. */
    return !(length_of(name) == strlen("PWD") && starts_with(name.start, "PWD")) &&
           (is_listed(last, SECRET_ENDINGS, true) || is_listed(last, SECRET_WORDS, false));
}

/* `ends` are the bytes that end a value which is not in quotes. */
static struct span value_at(const char *at, const char *ends)
{
    struct span word = {at, at + strcspn(at, SPACES)};
    if (*word.end && is_listed(word, SCHEMES, false)) {
        at = word.end + 1;
    }
    if (is_among(*at, "\"'")) {
        return (struct span){at + 1, strchrnul(at + 1, *at)};
    }
    struct span value = {at, at + strcspn(at, ends)};
    return is_listed(value, HARMLESS_VALUES, false) ? (struct span){0} : value;
}

static bool is_option(const char *word)
{
    return starts_with(word, "--") || (*word == '-' && strcspn(word, SPACES) <= 2);
}

/* In NAME=VALUE, --NAME VALUE, "NAME": VALUE and NAME: VALUE. Where the name begins an argument
 * of its own, the value lasts to the end of an argument, and may hold spaces. */
static struct span value_of(struct span name, bool is_argument, const char *line_end)
{
    const char *after = name.end + is_among(*name.end, "\"'");
    if (after >= line_end || !names_secret(name)) {
        return (struct span){0};
    }
    if (*after == '=') {
        return value_at(after + 1, is_argument ? "" : SPACES);
    }
    if (*after == ':' && (after > name.end || after[1] == ' ')) {
        return value_at(after + 1 + strspn(after + 1, " "),
                        after > name.end ? ",}" SPACES : SPACES);
    }
    if (*name.start == '-' && (!*after || *after == ' ')) {
        const char *next = after + 1 + strspn(after + 1, " ");
        return is_option(next) ? (struct span){0} : value_at(next, *after ? SPACES : "");
    }
    return (struct span){0};
}

/* `at` follows the :// of a URL. People leave @ and / in passwords unescaped. */
static struct span password_at(const char *at)
{
    const char *user_end = at + strcspn(at, ":/@" SPACES);
    if (*user_end == '@') {
        return user_end - at > RANDOM_BYTES ? (struct span){at, user_end} : (struct span){0};
    }
    if (*user_end != ':') {
        return (struct span){0};
    }
    const char *start = user_end + 1;
    const char *first = start + strcspn(start, "@" SPACES);
    bool is_port = is_among(start[strspn(start, DIGITS)], "/,") && is_among(*start, DIGITS);
    if (is_port || *first != '@' || *at == '[') {
        return (struct span){0};
    }
    return (struct span){start, memrchr(first, '@', strcspn(first, "/," SPACES))};
}

/* A name such as sk-learn-baseline-run has no long stretch, and no mix of cases and digits. */
static bool looks_random(struct span text)
{
    size_t stretch = 0;
    unsigned kinds = 0;
    for (const char *at = text.start; at < text.end && stretch < RANDOM_BYTES; at++) {
        stretch = is_among(*at, ALPHANUMERIC) ? stretch + 1 : 0;
        kinds |= (unsigned)(is_among(*at, LOWER) | is_among(*at, UPPER) << 1 |
                            is_among(*at, DIGITS) << 2);
    }
    return stretch == RANDOM_BYTES || (length_of(text) > RANDOM_BYTES && kinds == 7);
}

static struct span key_at(const char *at)
{
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const char *prefix = shapes[i].prefixes;
        for (size_t size; (size = strcspn(prefix, " ")); prefix += size + 1) {
            if (strncmp(at, prefix, size) != 0) {
                continue;
            }
            struct span rest = {at + size, at + size};
            while (is_among(*rest.end, ALPHANUMERIC) || is_among(*rest.end, shapes[i].others)) {
                rest.end++;
            }
            if (looks_random(rest)) {
                return (struct span){at, rest.end};
            }
        }
    }
    return (struct span){0};
}

/* Not the script that follows `sh -c`, whose spaces part its words. */
static bool begins_argument(struct span line, const char *at)
{
    const char *previous =
        at > line.start ? memrchr(line.start, 0, (size_t)(at - line.start) - 1) : NULL;
    previous = previous ? previous + 1 : line.start;
    return at > line.start && !at[-1] && !(*previous == '-' && previous[1] != '-' && at[-2] == 'c');
}

/* The first secret at or after `at`. Its start is NULL if there is none. */
static struct span next_secret(struct span line, const char *at)
{
    for (; at < line.end; at++) {
        char before = (char)(at > line.start ? at[-1] : ' ');
        struct span found = is_among(before, ALPHANUMERIC) ? (struct span){0} : key_at(at);
        if (!found.start && starts_with(at, "://")) {
            found = password_at(at + strlen("://"));
        }
        if (!found.start && is_among(*at, NAME_BYTES) && !is_among(before, NAME_BYTES)) {
            struct span name = {at, at + strspn(at, NAME_BYTES)};
            found = value_of(name, !before && begins_argument(line, at), line.end);
        }
        if (length_of(found)) {
            return found;
        }
    }
    return (struct span){0};
}

void cushim_mask_secrets(const char *line, size_t size, char *into, size_t room)
{
    struct span whole = {line, line + size};
    size_t used = 0;
    for (const char *at = line; at < whole.end;) {
        struct span secret = next_secret(whole, at);
        for (; at < (secret.start ? secret.start : whole.end); at++) {
            if (used + 1 < room) {
                into[used++] = (char)(*at ? *at : ' ');
            }
        }
        for (size_t i = 0; secret.start && i < strlen("***") && used + 1 < room; i++) {
            into[used++] = '*';
        }
        at = secret.start ? secret.end : at;
    }
    into[used] = '\0';
}
