static int factor = 3, *setting = &factor;

void plugin_stop(void)
{
    setting = 0;
}

int plugin_scale(int value)
{
    return value * *setting;
}
