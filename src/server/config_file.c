#include "server/config_file.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

static void normalise(struct text *contents) {
    struct slice raw = text_slice(contents);
    size_t length = 0;
    for (size_t i = slice_starts_with(raw, SLICE("\xef\xbb\xbf")) ? 3 : 0; i < raw.length; i++) {
        if (raw.data[i] != '\r')
            contents->data[length++] = raw.data[i];
        else if (raw.data[i + 1] != '\n')
            contents->data[length++] = '\n';
    }
    contents->length = length;
    text_append(contents, SLICE(""));
}

static bool read_stream(FILE *file, const char *path, struct text *contents, struct text *error) {
    char block[1024];
    while (!feof(file) && !ferror(file) && contents->length <= CONFIG_FILE_MAX_BYTES)
        text_append(contents, (struct slice){block, fread(block, 1, sizeof block, file)});
    if (ferror(file))
        return text_fail(error, "cannot read %s: %s", path, strerror(errno));
    errno = EINVAL;
    if (contents->length > CONFIG_FILE_MAX_BYTES)
        return text_fail(error, "%s is larger than 16 MiB", path);
    if (memchr(text_slice(contents).data, '\0', contents->length))
        return text_fail(error, "%s holds NUL bytes: if it is UTF-16, save it as UTF-8", path);
    normalise(contents);
    return true;
}

bool config_file_read(const char *path, struct text *contents, struct text *error) {
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    bool complete = file ? read_stream(file, path, contents, error) : false;
    int failure = errno;
    if (!file)
        text_printf(error, "cannot open %s: %s", path, strerror(failure));
    else if (file != stdin)
        (void)fclose(file);
    errno = failure;
    return complete;
}

bool config_file_is_remark(struct slice line) {
    size_t at = 0;
    while (at < line.length && isspace((unsigned char)line.data[at]))
        at++;
    return at == line.length || line.data[at] == '#';
}
