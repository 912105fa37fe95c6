// Draws a box as large as its terminal, with the size and the last key that was typed in it.
#include <curses.h>
#include <unistd.h>

int main(void) {
    alarm(60);
    initscr();
    cbreak();
    noecho();
    keypad(stdscr, TRUE);
    for (int key = '-', typed = key; key != 'q'; key = getch()) {
        if (key != KEY_RESIZE && key != ERR)
            typed = key;
        erase();
        box(stdscr, 0, 0);
        mvprintw(1, 1, "%dx%d %s", COLS, LINES, keyname(typed));
    }
    endwin();
}
