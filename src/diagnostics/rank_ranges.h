/* Names a set of ranks in a few words, however many they are. */
#pragma once

#include <stdio.h>

/* Prints "rank 3" or "ranks 0-3, 5", for distinct ranks in rising order. */
void rank_ranges_print(FILE *stream, const int *ranks, int count);
