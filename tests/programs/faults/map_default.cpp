// kind: null-dereference
// operator[] makes a null entry for a key that is not there.
#include <map>
#include <memory>
#include <string>

struct Texture { std::string path; int width = 64; };

int main()
{
    std::map<std::string, std::shared_ptr<Texture>> textures;
    textures["wall"] = std::make_shared<Texture>();
    auto texture = textures["floor"]; // CAUSE
    return static_cast<int>(texture->path.size()); // FAULT
}
