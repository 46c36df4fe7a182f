/* The same kernel, compiled for plain launches alone. */
#define IS_PLAIN true
#include "kernel.cu"
