# shellcheck shell=sh
# Keeps a terminal open for the debugged program, without reading from it.
trap '' INT QUIT TSTP
# The program can make this its controlling terminal, and so get Ctrl-C, only once the present owner has given it
# up (TIOCNOTTY). No shell can do that.
if command -v perl >/dev/null && case $(uname -sm) in Linux\ mips* | Linux\ sparc*) false ;; Linux*) ;; *) false ;; esac then
    # shellcheck disable=SC2016 # Perl's variables.
    PERL_BADLANG=0 exec perl -e '$SIG{HUP} = "IGNORE"; ioctl STDIN, 0x5422, 0; sleep 1 while -t STDIN'
fi
exec sleep 2147483647
