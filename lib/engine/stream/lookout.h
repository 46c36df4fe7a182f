/* A kernel that faults ends all of its process's work on that GPU, so flags that Tutti has queued
 * are never stored. Only the driver knows of it, and the engine must not call the driver, which may
 * block while the program frees memory. So a short-lived thread asks. */
#ifndef TUTTI_ENGINE_STREAM_LOOKOUT_H
#define TUTTI_ENGINE_STREAM_LOOKOUT_H

#include "engine/stream/track.h"

/* Has the track's GPU checked, unless that is under way or was done just now. It never waits. */
void lookout_send(const struct track *track, double time);

/* What the GPU has failed with, or NULL. The text lasts. */
const char *lookout_report(int device);

/* At exit, before CUDA is shut down: sends no more, and waits up to `seconds` for those that are
 * out. */
void lookout_recall(double seconds);

#endif
