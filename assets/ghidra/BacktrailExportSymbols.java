// Writes the program's functions and labels as TSV, for backtrail's --symbol-file.
// @category backtrail

import java.io.File;
import java.io.PrintWriter;
import java.nio.charset.StandardCharsets;

import ghidra.app.script.GhidraScript;
import ghidra.program.model.address.Address;
import ghidra.program.model.listing.Data;
import ghidra.program.model.listing.Function;
import ghidra.program.model.symbol.Symbol;
import ghidra.program.model.symbol.SymbolType;

public class BacktrailExportSymbols extends GhidraScript {
    @Override
    protected void run() throws Exception {
        File file = askFile("Export symbols for backtrail", "Export");
        try (PrintWriter out = new PrintWriter(file, StandardCharsets.UTF_8)) {
            out.print("address\tname\tkind\tsize\n");
            for (Function function : currentProgram.getFunctionManager().getFunctions(true)) {
                Address entry = function.getEntryPoint();
                // A body may have pieces elsewhere. The one with the entry point is what backtrail names.
                Address last = function.getBody().getRangeContaining(entry).getMaxAddress();
                row(out, entry, function.getName(true), "function", last.subtract(entry) + 1);
            }
            for (Symbol symbol : currentProgram.getSymbolTable().getAllSymbols(false)) {
                Address address = symbol.getAddress();
                if (symbol.getSymbolType() == SymbolType.LABEL && address.isLoadedMemoryAddress()) {
                    Data data = getDataAt(address);
                    row(out, address, symbol.getName(true), data == null ? "label" : "data",
                        data == null ? 0 : data.getLength());
                }
            }
        }
        println("Wrote " + file);
    }

    private static void row(PrintWriter out, Address address, String name, String kind, long size) {
        out.printf("0x%x\t%s\t%s\t%d\n", address.getOffset(), name, kind, size);
    }
}
