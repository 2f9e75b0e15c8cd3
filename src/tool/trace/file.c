#include "tool/trace/file.h"

#include <archive.h>
#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tool/progress.h"
#include "tool/trace/gzip.h"

enum {
    CHUNK_BYTES = 16 * KIB
};

struct stream {
    struct gzip_reader *source;
    struct archive *archive;
    struct trace_reader *reader;
    bool is_utf16;
    iconv_t decoder;
    char chunk[CHUNK_BYTES];
    size_t length;
    uint64_t requests;
    trace_visitor *visit;
    void *context;
};

static void count_and_visit(void *context, const struct trace_request *request) {
    struct stream *stream = context;
    stream->requests++;
    stream->visit(stream->context, request);
}

static bool fail_in_archive(struct archive *archive, struct text *error) {
    const char *message = archive_error_string(archive);
    return text_fail(error, "cannot be read: %s", message ? message : "it is cut short or damaged");
}

/* Leaves in the chunk a character that is cut in two. */
static bool feed_chunk(struct stream *stream, struct text *error) {
    struct slice bytes = {stream->chunk, stream->length};
    char decoded[2 * CHUNK_BYTES], *from = stream->chunk, *to = decoded;
    if (stream->is_utf16) {
        size_t room = sizeof decoded;
        if (iconv(stream->decoder, &from, &stream->length, &to, &room) == (size_t)-1 && errno != EINVAL)
            return text_fail(error, "it starts as UTF-16, but is not valid as that");
        memmove(stream->chunk, from, stream->length);
        bytes = (struct slice){decoded, (size_t)(to - decoded)};
    } else {
        stream->length = 0;
    }
    return trace_reader_feed(stream->reader, bytes, error);
}

static bool choose_decoder(struct stream *stream, struct text *error) {
    if (stream->length < 2 || (memcmp(stream->chunk, "\xff\xfe", 2) != 0 && memcmp(stream->chunk, "\xfe\xff", 2) != 0))
        return true;
    stream->decoder = iconv_open("UTF-8", "UTF-16");
    stream->is_utf16 = (intptr_t)stream->decoder != -1;
    return stream->is_utf16 || text_fail(error, "cannot decode UTF-16: %s", strerror(errno));
}

static bool pump(struct stream *stream, off_t file_bytes, struct progress *progress, struct text *error) {
    for (bool is_first = true;; is_first = false) {
        ssize_t got = archive_read_data(stream->archive, stream->chunk + stream->length, CHUNK_BYTES - stream->length);
        if (got < 0)
            return fail_in_archive(stream->archive, error);
        if (got == 0)
            return stream->length ? text_fail(error, "it ends in the middle of a character")
                                  : trace_reader_finish(stream->reader, error);
        stream->length += (size_t)got;
        if ((is_first && !choose_decoder(stream, error)) || !feed_chunk(stream, error))
            return false;
        double read_bytes = (double)gzip_reader_offset(stream->source);
        progress_update(progress, file_bytes ? read_bytes / (double)file_bytes : -1, stream->requests);
    }
}

static la_ssize_t read_source(struct archive *archive, void *source, const void **block) {
    struct slice bytes;
    const char *cause = gzip_reader_next(source, &bytes);
    if (cause)
        archive_set_error(archive, EIO, "%s", cause);
    *block = bytes.data;
    return cause ? -1 : (la_ssize_t)bytes.length;
}

static bool read_descriptor(struct stream *stream, int descriptor, const char *label, struct text *error) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return text_fail(error, "%s", strerror(errno));
    if (S_ISDIR(status.st_mode))
        return text_fail(error, "%s", strerror(EISDIR));
    /* Not all filters: some would run other programs. */
    archive_read_support_filter_bzip2(stream->archive);
    archive_read_support_filter_xz(stream->archive);
    archive_read_support_filter_zstd(stream->archive);
    archive_read_support_filter_lz4(stream->archive);
    archive_read_support_format_raw(stream->archive);
    archive_read_support_format_empty(stream->archive);
    struct archive_entry *entry;
    if (archive_read_open(stream->archive, stream->source, NULL, read_source, NULL) != ARCHIVE_OK)
        return fail_in_archive(stream->archive, error);
    int result = archive_read_next_header(stream->archive, &entry);
    if (result != ARCHIVE_OK)
        return result == ARCHIVE_EOF || fail_in_archive(stream->archive, error);
    struct progress progress = progress_start(label, "requests");
    bool is_good = pump(stream, S_ISREG(status.st_mode) ? status.st_size : 0, &progress, error);
    progress_clear(&progress);
    return is_good;
}

bool trace_read_file(const char *path, enum trace_format format, const char *label, trace_visitor *visit, void *context,
                     struct text *error) {
    bool is_standard_input = strcmp(path, "-") == 0;
    int descriptor = is_standard_input ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return text_fail(error, "%s", strerror(errno));
    struct stream stream = {gzip_reader_create(descriptor), archive_read_new(), .visit = visit, .context = context};
    CHECK(stream.archive);
    stream.reader = trace_reader_create(format, count_and_visit, &stream);
    bool is_good = read_descriptor(&stream, descriptor, label, error);
    trace_reader_destroy(stream.reader);
    archive_read_free(stream.archive);
    gzip_reader_destroy(stream.source);
    if (stream.is_utf16)
        iconv_close(stream.decoder);
    if (!is_standard_input)
        close(descriptor);
    return is_good;
}
