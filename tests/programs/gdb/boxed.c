// Draws a box as large as its terminal, with the size and the last key in it.
#include <curses.h>
#include <unistd.h>

int main(void) {
    alarm(60);
    initscr();
    cbreak();
    noecho();
    keypad(stdscr, TRUE);
    for (int key = '-'; key != 'q'; key = getch()) {
        erase();
        box(stdscr, 0, 0);
        mvprintw(1, 1, "%dx%d %s", COLS, LINES, keyname(key));
    }
    endwin();
}
