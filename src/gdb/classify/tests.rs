use super::*;

fn assert_all(class: Class, commands: &[&str]) {
    for text in commands {
        assert_eq!(command(text), class, "{text}");
    }
}

#[test]
fn looking_is_a_read() {
    assert_all(
        Class::Read,
        &[
            "bt full",
            "backt 3",
            "p x == 3 && y <= 2 || z != 1",
            "p/x (a + b)",
            "p*node->next",
            "p -pretty -- *node",
            "x/8xg $sp",
            "p sizeof(struct node)",
            "p *(struct node *)(base + 8)",
            "p (unsigned long)(p)",
            "p reinterpret_cast<std::pair<int, int>*>(p)->first",
            "p n > (a + 1)",
            "p items.size()",
            "p c == '='",
            "printf \"a=%d f(x)\\n\", a",
            "p $_siginfo._sifields._sigfault.si_addr",
            "i r",
            "info functions ^parse(.*)=",
            "info line add(int, int)",
            "list main.c:10,20",
            "thread apply all bt",
            "thread apply 1-3 frame apply all -q info locals",
            "frame 2",
            "set print pretty on",
            "up\ninfo locals\n\n# why",
        ],
    );
}

#[test]
fn moving_and_breaking_is_observing() {
    assert_all(
        Class::Observe,
        &[
            "n",
            "next 3",
            "cont",
            "run",
            "until 40",
            "b main.c:12 if n == 3",
            "break Shape::area(int, char *) const",
            "tb *0x401000",
            "watch -l node->next",
            "catch throw",
            "delete 2",
            "bt\nfinish",
        ],
    );
}

#[test]
fn assigning_and_calling_is_a_write() {
    assert_all(
        Class::Write,
        &[
            "p x = 1",
            "p x=1",
            "p x += 1",
            "p x <<= 1",
            "p x++",
            "p --x",
            "p -x -- ",
            "p/x $pc = 0",
            "p f(1)",
            "p f (1)",
            "p (f)(1)",
            "p (*table[2])(1)",
            "p table[2](1)",
            "p make<int>(1)",
            "p 'a.c'::f(1)",
            "p items.clear()",
            "p \"unclosed",
            "p r\"\\\" + (x = 1) + \"\\\"\"",
            "x/4x f()",
            "bt x = 1",
            "info symbol x = 1",
            "info line *(x = 1)",
            "list *f()",
            "frame x = 1",
            "next x = 1",
            "break main if x = 1",
            "break main if(f())",
            "break main i f()",
            "break add(int) i (f())",
            "break 'main'if(x = 1)",
            "break *f()",
            "condition 1 x = 1",
            "watch x if f()",
            "set x = 1",
            "set var x = 1",
            "set print = 1",
            "set language++",
            "call f",
            "return",
            "jump 10",
            "signal SIGKILL",
            "kill",
        ],
    );
}

#[test]
fn reaching_outside_is_a_write() {
    assert_all(
        Class::Write,
        &[
            "shell id",
            "she id",
            "!id",
            "pipe bt | cat",
            "| bt | cat",
            "python print(1)",
            "py print(1)",
            "pi",
            "source x",
            "so x",
            "eval \"shell id\"",
            "make",
            "dump memory f 0 1",
            "restore f",
            "p $_shell(\"id\")",
            "run > file",
            "start $(id)",
            "set args x",
            "set logging enabled on",
            "set may-call-functions on",
            "with print pretty -- shell id",
            "thread apply all shell id",
            "thread app all shell id",
            "t a a shell id",
            "frame apply 1 !id",
            "faas shell id",
            "record save f",
            "gcore",
            "file /bin/sh",
            "attach 1",
            "alias bt2 = shell",
            "define hook-stop\nend",
            "bt\nshell id",
            "bt\rshell id",
            "p x +\\\n+",
            "-interpreter-exec console \"shell id\"",
        ],
    );
}

#[test]
fn shapes() {
    assert_eq!(shape("! ls -l"), Shape::Shell("ls -l"));
    assert_eq!(shape("r"), Shape::Motion { restarts: true });
    assert_eq!(shape("adv 12"), Shape::Motion { restarts: false });
    assert_eq!(shape("commands 1"), Shape::Script);
    assert_eq!(shape("p 1\np 2"), Shape::Script);
    assert_eq!(shape("info frame"), Shape::Plain);
    assert!(opens_block("if x") && opens_block("python") && !opens_block("python print(1)"));
}
