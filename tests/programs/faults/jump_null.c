// kind: bad-jump
// builds: -O0 | -O2
#include <stdio.h>

struct button { void (*on_click)(int); } ok;
static void beep(int times) { printf("%d\n", times); }

__attribute__((noinline)) void unbind(struct button *button)
{
    button->on_click = NULL; // CAUSE
}

__attribute__((noinline)) int click(struct button *button)
{
    button->on_click(1); // FAULT
    return 0;
}

int main(void)
{
    ok.on_click = beep;
    click(&ok);
    unbind(&ok);
    return click(&ok);
}
