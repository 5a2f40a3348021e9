#include "commands/common/stack_tree.h"

#include "diagnostics/rank_ranges.h"
#include "diagnostics/rank_status.h"
#include "launcher/common/string_list.h"

#include <stdlib.h>
#include <string.h>

enum { DEPTH_LIMIT = 100, LARGEST_SHOWN = 2, SMALLEST_SHOWN = 4 };

struct call_node {
    char *label;
    bool is_innermost;
    int first_line, last_line; /* 0 unless they are cut off the label */
    struct call_node *children;
    int child_count;
    int *ranks; /* in rising order */
    int rank_count;
    const struct rank_stacks *first;
};

static void add_rank(struct call_node *node, const struct rank_stacks *rank)
{
    if (node->rank_count == 0)
        node->first = rank;
    else if (node->ranks[node->rank_count - 1] == rank->rank)
        return;
    if ((node->rank_count & (node->rank_count - 1)) == 0)
        node->ranks = xreallocarray(node->ranks, 2 * (size_t)node->rank_count, sizeof *node->ranks);
    node->ranks[node->rank_count++] = rank->rank;
}

/* Gives the number that it cuts off "relax at heat.c:20", or 0. */
static int cut_line_number(char *label)
{
    char *colon = strrchr(label, ':');
    int line;
    if (!colon || !text_to_number(colon + 1, 1, INT32_MAX, &line))
        return 0;
    *colon = '\0';
    return line;
}

/* Ranks that compute in one function are alike, whichever line each happens to be at. */
static struct call_node *find_child(struct call_node *parent, char *label, bool is_innermost)
{
    text_sanitize(label, strlen(label) + 1);
    int line = is_innermost ? cut_line_number(label) : 0;
    for (int i = 0; i < parent->child_count; i++) {
        struct call_node *child = &parent->children[i];
        if (child->is_innermost != is_innermost || strcmp(child->label, label) != 0)
            continue;
        child->first_line = MIN(child->first_line, line);
        child->last_line = MAX(child->last_line, line);
        return child;
    }
    parent->children =
        xreallocarray(parent->children, parent->child_count + 1, sizeof *parent->children);
    parent->children[parent->child_count] = (struct call_node){.label = xasprintf("%s", label),
                                                               .is_innermost = is_innermost,
                                                               .first_line = line,
                                                               .last_line = line};
    return &parent->children[parent->child_count++];
}

static void add_stacks(struct call_node *root, const struct rank_stacks *rank)
{
    char *text = xasprintf("%s", rank->text), *rest = text;
    add_rank(root, rank);
    while (rest) {
        char *lines[DEPTH_LIMIT];
        int count = 0;
        for (char *line; (line = strsep(&rest, "\n")) && *line;)
            if (count < DEPTH_LIMIT)
                lines[count++] = line;
        for (struct call_node *node = root; count-- > 0;)
            add_rank(node = find_child(node, lines[count], count == 0), rank);
    }
    free(text);
}

static int compare_branches(const void *left, const void *right)
{
    const struct call_node *one = left, *other = right;
    if (one->rank_count != other->rank_count)
        return other->rank_count - one->rank_count;
    return one->ranks[0] != other->ranks[0] ? one->ranks[0] - other->ranks[0]
                                            : strcmp(one->label, other->label);
}

static void print_ranks(FILE *stream, const struct call_node *node)
{
    rank_ranges_print(stream, node->ranks, node->rank_count);
    if (node->rank_count == 1 && node->first->pid > 0)
        fprintf(stream, " (process %d on %s)", node->first->pid, node->first->host);
    fputc('\n', stream);
}

static void print_call(FILE *stream, const struct call_node *node, const char *margin)
{
    fprintf(stream, "%s%s", margin, node->label);
    if (node->last_line > 0)
        fprintf(stream, node->last_line > node->first_line ? ":%d-%d" : ":%d", node->first_line,
                node->last_line);
    fputc('\n', stream);
}

/* Prints what lies inside a node: the calls that all its ranks share, and then their branches. */
// NOLINTNEXTLINE(misc-no-recursion)
static void print_inside(FILE *stream, struct call_node *node, const char *margin, bool brief)
{
    while (node->child_count == 1)
        print_call(stream, node = node->children, margin);
    int count = node->child_count, skipped = brief ? count - LARGEST_SHOWN - SMALLEST_SHOWN : 0;
    if (count > 0)
        qsort(node->children, count, sizeof *node->children, compare_branches);
    for (int i = 0; i < count; i++) {
        if (i == LARGEST_SHOWN && skipped > 1) {
            fprintf(stream, "%s+- %d other places, none with over %d rank%s\n", margin, skipped,
                    node->children[i].rank_count, node->children[i].rank_count > 1 ? "s" : "");
            i += skipped;
        }
        char *inner = xasprintf("%s%c    ", margin, i + 1 < count ? '|' : ' ');
        fprintf(stream, "%s+- ", margin);
        print_ranks(stream, &node->children[i]);
        print_call(stream, &node->children[i], inner);
        print_inside(stream, &node->children[i], inner, brief);
        free(inner);
    }
}

// NOLINTNEXTLINE(misc-no-recursion)
static void clear(struct call_node *node)
{
    for (int i = 0; i < node->child_count; i++)
        clear(&node->children[i]);
    free(node->children);
    free(node->ranks);
    free(node->label);
}

void stack_tree_print(FILE *stream, const struct rank_stacks *ranks, int count, bool brief)
{
    struct call_node root = {0};
    for (int i = 0; i < count; i++)
        add_stacks(&root, &ranks[i]);
    if (root.child_count == 1) {
        fputs("  ", stream);
        print_ranks(stream, &root);
    }
    print_inside(stream, &root, root.child_count == 1 ? "    " : "  ", brief);
    clear(&root);
}
