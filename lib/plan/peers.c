/* Finds a member's parent and children in a k-nomial tree. */
#include "plan/peers.h"

void tree_init(struct tree *tree, int self, int size, int radix)
{
    int width = 1;

    while (width < size && self % (width * radix) == 0)
        width *= radix;
    tree->parent = self - self % (width * radix);
    tree->end = min_int(self + width, size);
    tree->child_count = 0;
    for (int stride = width / radix; stride > 0; stride /= radix) {
        int end = min_int(self + stride * radix, size);

        for (int child = self + stride; child < end; child += stride)
            tree->children[tree->child_count++] =
                (struct subtree){child, min_int(child + stride, end)};
    }
}
