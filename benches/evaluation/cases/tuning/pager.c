// category: crash
// question: Why does it crash?
#include <stdio.h>

struct view { int rows; int header; int body; };

static void lay_out(struct view *view)
{
    view->header = 2;
    view->body = view->rows - view->rows; // CAUSE => view->body = view->rows - view->header;
}

static int pages(const struct view *view, int lines)
{
    return (lines + view->body - 1) / view->body; // FAULT
}

int main(void)
{
    struct view view = {24, 0, 1};
    lay_out(&view);
    printf("%d pages\n", pages(&view, 300));
    return 0;
}
