#include "diagnostics/profile/heat_map.h"

#include "diagnostics/profile/heat_map.html.h"
#include "diagnostics/profile/template.h"
#include "diagnostics/profile/text.h"

enum { SIDE = 300, MARGIN = 44 }; /* in the picture's own units */
enum { MOST_LABELS = 8, MOST_RANKS_WITH_TIPS = 24 };

/* From the most traffic down. Each stands for half as much as the one before. */
static const char *const shades[] = {"#0f2c5c", "#1c559c", "#3d7fca",
                                     "#6fa5df", "#9fc4ec", "#c9ddf4"};
enum { SHADES = COUNT_OF(shades) };

struct heat_map {
    const int64_t (*bytes)[MAP_SIDE];
    int cells; /* along a side */
    int step;  /* ranks in a cell */
    int64_t most;
};

static int64_t top_of_shade(const struct heat_map *map, int shade)
{
    return map->most >> shade;
}

static int shade_of(const struct heat_map *map, int64_t bytes)
{
    int shade = 0;
    while (shade + 1 < SHADES && bytes <= top_of_shade(map, shade + 1))
        shade++;
    return shade;
}

/* One path for each shade keeps a full map small. */
static void write_cells(FILE *out, const struct heat_map *map, int shade)
{
    template_write(out, heat_map_html, "shade_begin", FIELD("colour", shades[shade]), NULL);
    for (int from = 0; from < map->cells; from++)
        for (int to = 0; to < map->cells; to++)
            if (map->bytes[from][to] > 0 && shade_of(map, map->bytes[from][to]) == shade)
                template_write(out, heat_map_html, "cell", FIELD("from", as_integer(from).text),
                               FIELD("to", as_integer(to).text), NULL);
    template_write(out, heat_map_html, "shade_end", NULL);
}

static void write_tips(FILE *out, const struct heat_map *map)
{
    for (int from = 0; from < map->cells; from++)
        for (int to = 0; to < map->cells; to++)
            if (map->bytes[from][to] > 0)
                template_write(out, heat_map_html, "tip", FIELD("from", as_integer(from).text),
                               FIELD("to", as_integer(to).text),
                               FIELD("bytes", as_bytes(map->bytes[from][to]).text), NULL);
}

static void write_axes(FILE *out, const struct heat_map *map)
{
    for (int cell = 0; cell < map->cells; cell += (map->cells + MOST_LABELS - 1) / MOST_LABELS) {
        double middle = MARGIN + (cell + 0.5) * SIDE / map->cells;
        template_write(
            out, heat_map_html, "labels", FIELD("rank", as_integer((int64_t)cell * map->step).text),
            FIELD("top_x", as_decimal(middle, 1).text), FIELD("top_y", as_integer(MARGIN - 6).text),
            FIELD("left_x", as_integer(MARGIN - 5).text),
            FIELD("left_y", as_decimal(middle + 3, 1).text), NULL);
    }
    template_write(out, heat_map_html, "axis_titles",
                   FIELD("middle", as_integer(MARGIN + SIDE / 2).text), NULL);
}

static void write_key(FILE *out, const struct job_profile *profile, const struct heat_map *map)
{
    template_write(out, heat_map_html, "key_begin", NULL);
    for (int shade = SHADES - 1; shade >= 0; shade--)
        if (top_of_shade(map, shade) > 0)
            template_write(out, heat_map_html, "key_shade", FIELD("colour", shades[shade]),
                           FIELD("bytes", as_bytes(top_of_shade(map, shade)).text), NULL);
    template_write(out, heat_map_html, "note_begin", NULL);
    if (map->step > 1)
        template_write(out, heat_map_html, "ranks_share_cells",
                       FIELD("step", as_integer(map->step).text), NULL);
    if (profile->busiest_pair.bytes > 0)
        template_write(out, heat_map_html, "busiest_pair",
                       FIELD("from", as_integer(profile->busiest_pair.from).text),
                       FIELD("to", as_integer(profile->busiest_pair.to).text),
                       FIELD("bytes", as_bytes(profile->busiest_pair.bytes).text), NULL);
    template_write(out, heat_map_html, "note_end", NULL);
}

void heat_map_write(FILE *out, const struct job_profile *profile)
{
    struct heat_map map = {.bytes = profile->map, .step = map_step(profile->rank_count)};
    map.cells = map_cells(profile->rank_count);
    for (int from = 0; from < map.cells; from++)
        for (int to = 0; to < map.cells; to++)
            map.most = MAX(map.most, map.bytes[from][to]);
    if (map.most == 0) {
        template_write(out, heat_map_html, "empty", NULL);
        return;
    }
    template_write(out, heat_map_html, "cells_begin",
                   FIELD("width", as_integer(MARGIN + SIDE + 4).text),
                   FIELD("height", as_integer(MARGIN + SIDE - 12).text),
                   FIELD("margin", as_integer(MARGIN).text),
                   FIELD("scale", as_decimal((double)SIDE / map.cells, 4).text),
                   FIELD("cells", as_integer(map.cells).text), NULL);
    for (int shade = 0; shade < SHADES; shade++)
        write_cells(out, &map, shade);
    if (profile->rank_count <= MOST_RANKS_WITH_TIPS)
        write_tips(out, &map);
    template_write(out, heat_map_html, "cells_end", NULL);
    write_axes(out, &map);
    write_key(out, profile, &map);
}
