// kind: null-dereference
#include <memory>

struct Engine {
    int rpm = 0;
    void rev() { rpm += 100; } // FAULT
};

struct Car {
    std::unique_ptr<Engine> engine = std::make_unique<Engine>();
    void drive() { engine->rev(); }
};

int main()
{
    Car car;
    car.drive();
    auto spare = std::move(car.engine); // CAUSE
    car.drive();
}
