#include "diagnostics/profile/documents.h"

#include "base/error.h"
#include "base/output_file.h"
#include "diagnostics/profile/json.h"
#include "diagnostics/profile/page.h"
#include "diagnostics/profile/text.h"
#include "diagnostics/profile/trace.h"

#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* It is made in memory, so that it can be saved elsewhere if its place fails. */
struct profile_document {
    const char *what, *extension;
    const char *path; /* "" if it is not wanted */
    FILE *stream;
    char *text;
    size_t size;
};

static void save_elsewhere(const struct profile_writer *writer,
                           const struct profile_document *document, int problem)
{
    const char *folder = getenv("TMPDIR");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/weft-%s-%016" PRIx64 ".%s", folder && *folder ? folder : "/tmp",
             document->what, writer->job, document->extension);
    bool saved = output_file_write(path, document->text, document->size) == 0;
    writer->report("cannot write the %s to %s (%s)%s%s", document->what, document->path,
                   strerror(problem), saved ? ", so it is in " : " or to ", path);
}

static void document_open(struct profile_document *document)
{
    if (*document->path)
        document->stream = open_memstream(&document->text, &document->size);
}

/* Says whether all of its text is there. */
static bool document_close(struct profile_document *document)
{
    bool is_whole = document->stream && !ferror(document->stream);
    return document->stream && fclose(document->stream) == 0 && is_whole;
}

static void document_save(const struct profile_writer *writer, struct profile_document *document)
{
    if (!*document->path)
        return;
    bool is_whole = document_close(document);
    int problem = is_whole ? output_file_write(document->path, document->text, document->size) : 0;
    if (!is_whole)
        writer->report("out of memory for the %s; lower WEFT_TRACE_EVENTS", document->what);
    else if (problem)
        save_elsewhere(writer, document, problem);
    else
        writer->report("wrote the %s to %s", document->what, document->path);
    free(document->text);
}

/* In the job's output too, since staging on the host is slow and otherwise goes unnoticed. */
static void report_gpu_bytes(const struct profile_writer *writer, const struct job_profile *profile)
{
    struct gpu_figure figure;
    for (size_t position = 0; job_profile_next_gpu_figure(profile, &position, &figure);)
        if (figure.is_bytes)
            writer->report("%s: %s", figure.meaning, as_bytes(figure.value).text);
}

static void write_profile(const struct profile_writer *writer, struct job_profile *profile)
{
    const char *path = writer->request->page, *dot = strrchr(path, '.');
    bool is_json = dot && strcasecmp(dot, ".json") == 0;
    struct profile_document page = {
        .what = "profile", .extension = is_json ? "json" : "html", .path = path};
    document_open(&page);
    job_profile_sort(profile);
    if (page.stream)
        (is_json ? profile_json_write : profile_page_write)(page.stream, profile);
    document_save(writer, &page);
}

static void write_documents(const struct profile_writer *writer, struct job_profile *profile)
{
    struct profile_document trace = {
        .what = "trace", .extension = "json", .path = writer->request->trace};
    document_open(&trace);
    if (trace.stream)
        trace_begin(trace.stream, profile);
    int error = writer->collect(profile, trace.stream);
    if (error) {
        profile_report_failure(writer, error);
        document_close(&trace);
        free(trace.text);
        return;
    }
    if (trace.stream)
        trace_end(trace.stream);
    report_gpu_bytes(writer, profile);
    write_profile(writer, profile);
    document_save(writer, &trace);
}

void profile_documents_write(const struct profile_writer *writer, struct job_profile *profile)
{
    /* The program's locale may write numbers with a comma, which JSON and CSS do not take. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), before = uselocale(plain);
    profile->program = writer->request->program;
    write_documents(writer, profile);
    uselocale(before);
    if (plain)
        freelocale(plain);
}

void profile_report_failure(const struct profile_writer *writer, int error)
{
    char detail[ERROR_DETAIL_SIZE];
    error_detail(error, detail);
    writer->report("no profile or trace is written: %s", detail);
}
