/* Memory as weak as C11 allows, which covers x86-64 and Arm. A model defines THREADS and PLACES
 * before it includes this.
 *
 * Each place keeps its latest DEPTH values, and a thread's view says how many stores behind it may
 * be there. A load gives any value within the view. A release store carries its thread's view, and
 * an acquire load takes that in. Plain data has no value: each access must have the one before it
 * in view, or else the two race, which is also how a load that is put off past a store shows. */

#define DEPTH 3
#define RELAXED false
#define ACQUIRE true
#define RELEASE true

typedef View { byte behind[PLACES] };
typedef Place { byte value[DEPTH]; View carried[DEPTH] };

Place places[PLACES];
View views[THREADS];
View fenced; /* what sequentially consistent fences have agreed on */

/* The number of the mistake to make, from the variable MISTAKE; 0 for none. */
byte mistake;

hidden byte p, q, r, old;

#define choose_mistake() c_code { now.mistake = atoi(getenv("MISTAKE")); }

/* An ordering, or RELAXED if this is the mistake to make. */
#define UNLESS(number, order) (mistake != number && order)

inline take_in(view, other) {
    for (p : 0 .. PLACES - 1) {
        view.behind[p] = (other.behind[p] < view.behind[p] -> other.behind[p] : view.behind[p])
    }
}

inline fall_behind(view, place) {
    view.behind[place] = view.behind[place] + (view.behind[place] < DEPTH - 1)
}

/* The new value carries what the last one did, as a read-modify-write does. */
inline append(self, place, new) {
    for (q : 0 .. DEPTH - 2) {
        r = DEPTH - 1 - q;
        places[place].value[r] = places[place].value[r - 1];
        for (p : 0 .. PLACES - 1) {
            places[place].carried[r].behind[p] = places[place].carried[r - 1].behind[p]
        }
    }
    places[place].value[0] = new;
    for (p : 0 .. PLACES - 1) {
        for (q : 0 .. DEPTH - 1) { fall_behind(places[p].carried[q], place) }
    }
    for (q : 0 .. THREADS - 1) { fall_behind(views[q], place) }
    fall_behind(fenced, place);
    views[self].behind[place] = 0
}

inline store(self, place, new, releases) {
    d_step {
        append(self, place, new);
        for (p : 0 .. PLACES - 1) {
            places[place].carried[0].behind[p] = (releases -> views[self].behind[p] : DEPTH - 1)
        }
        skip
    }
}

inline load(self, place, result, acquires) {
    atomic {
        do
        :: views[self].behind[place] > 0 -> views[self].behind[place]--
        :: break
        od;
        skip;
        d_step {
            q = views[self].behind[place];
            result = places[place].value[q];
            if
            :: acquires -> take_in(views[self], places[place].carried[q])
            :: else
            fi;
            skip
        }
    }
}

/* Acquires and releases, but is no fence: on Arm a later relaxed load may pass it. */
inline exchange(self, place, new, result) {
    d_step {
        old = places[place].value[0];
        take_in(views[self], places[place].carried[0]);
        append(self, place, new);
        take_in(places[place].carried[0], views[self]);
        result = old
    }
}

inline fence(self) {
    d_step {
        take_in(views[self], fenced);
        take_in(fenced, views[self]);
        skip
    }
}

inline touch(self, place) {
    d_step {
        assert(views[self].behind[place] == 0);
        append(self, place, 0)
    }
}

/* Time passes, after which no thread can load an older value. This orders nothing else. */
inline settle(place) {
    for (q : 0 .. THREADS - 1) { views[q].behind[place] = 0 }
}
