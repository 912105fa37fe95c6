// Uses a library after telling it to stop, or with an argument, after closing it.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    void *plugin = dlopen("./libplugin.so", RTLD_NOW);
    if (!plugin)
        return puts(dlerror());
    void (*stop)(void) = dlsym(plugin, "plugin_stop");
    int (*scale)(int) = dlsym(plugin, "plugin_scale");
    if (argc > 1)
        dlclose(plugin);
    else
        stop();
    return scale(2);
}
