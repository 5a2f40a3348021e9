#include "tools/profile/heat_map.h"

#include "tools/profile/text.h"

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
    fprintf(out, "<path fill='%s' d='", shades[shade]);
    for (int from = 0; from < map->cells; from++)
        for (int to = 0; to < map->cells; to++)
            if (map->bytes[from][to] > 0 && shade_of(map, map->bytes[from][to]) == shade)
                fprintf(out, "M%d %dh1v1h-1z", to, from);
    fputs("'/>\n", out);
}

static void write_tips(FILE *out, const struct heat_map *map)
{
    for (int from = 0; from < map->cells; from++)
        for (int to = 0; to < map->cells; to++)
            if (map->bytes[from][to] > 0)
                fprintf(out,
                        "<rect class=tip x=%d y=%d width=1 height=1>"
                        "<title>rank %d to rank %d: %s</title></rect>\n",
                        to, from, from, to, as_bytes(map->bytes[from][to]).text);
}

static void write_axes(FILE *out, const struct heat_map *map)
{
    for (int cell = 0; cell < map->cells; cell += (map->cells + MOST_LABELS - 1) / MOST_LABELS) {
        double middle = MARGIN + (cell + 0.5) * SIDE / map->cells;
        fprintf(out, "<text x=%.1f y=%d>%d</text><text class=left x=%d y=%.1f>%d</text>\n", middle,
                MARGIN - 6, cell * map->step, MARGIN - 5, middle + 3, cell * map->step);
    }
    fprintf(out,
            "<text x=%d y=22>to rank</text>"
            "<text transform='translate(8 %d) rotate(-90)'>from rank</text>\n",
            MARGIN + SIDE / 2, MARGIN + SIDE / 2);
}

static void write_key(FILE *out, const struct job_profile *profile, const struct heat_map *map)
{
    fputs("<p class=scale>", out);
    for (int shade = SHADES - 1; shade >= 0; shade--)
        if (top_of_shade(map, shade) > 0)
            fprintf(out, "<span style='border-color:%s'>%s</span>", shades[shade],
                    as_bytes(top_of_shade(map, shade)).text);
    fputs("</p>\n<p class=note>", out);
    if (map->step > 1)
        fprintf(out, "A cell sums %d by %d ranks. ", map->step, map->step);
    if (profile->busiest_pair.bytes > 0)
        fprintf(out, "The most goes from rank %d to rank %d: %s.", profile->busiest_pair.from,
                profile->busiest_pair.to, as_bytes(profile->busiest_pair.bytes).text);
    fputs("</p>\n", out);
}

void heat_map_write(FILE *out, const struct job_profile *profile)
{
    struct heat_map map = {.bytes = profile->map, .step = map_step(profile->rank_count)};
    map.cells = (profile->rank_count + map.step - 1) / map.step;
    for (int from = 0; from < map.cells; from++)
        for (int to = 0; to < map.cells; to++)
            map.most = MAX(map.most, map.bytes[from][to]);
    if (map.most == 0) {
        fputs("<p class=note>No data goes from one particular rank to another.</p>\n", out);
        return;
    }
    fprintf(out,
            "<svg viewBox='0 12 %d %d' role=img aria-label='Bytes by sender and receiver'>\n"
            "<g transform='translate(%d %d) scale(%.4f)' shape-rendering=crispEdges>"
            "<rect class=ground width=%d height=%d />\n",
            MARGIN + SIDE + 4, MARGIN + SIDE - 12, MARGIN, MARGIN, (double)SIDE / map.cells,
            map.cells, map.cells);
    for (int shade = 0; shade < SHADES; shade++)
        write_cells(out, &map, shade);
    if (profile->rank_count <= MOST_RANKS_WITH_TIPS)
        write_tips(out, &map);
    fputs("</g>\n", out);
    write_axes(out, &map);
    fputs("</svg>\n", out);
    write_key(out, profile, &map);
}
