// Drives a running `backtrail bridge` from the cursor: hook, run, read, call, and bookmark the hits.
// @category backtrail

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;

import ghidra.app.script.GhidraScript;
import ghidra.program.model.address.Address;
import ghidra.program.model.listing.Function;

public class BacktrailBridge extends GhidraScript {
    // What the target's addresses have more than Ghidra's, as in backtrail's --bias.
    private static final long BIAS = 0;
    private static final int TIMEOUT_MILLISECONDS = 60_000;

    @Override
    protected void run() throws Exception {
        List<String> methods = List.of("bp_set", "run_until", "read_mem", "call", "hits", "export_hits");
        String method = askChoice("backtrail", "At the cursor", methods, methods.get(0));
        JsonObject params = new JsonObject();
        switch (method) {
            case "bp_set" -> params.addProperty("target", place(functionAtCursor()));
            case "run_until" -> params.addProperty("target", place(currentAddress));
            case "read_mem" -> {
                params.addProperty("addr", place(currentAddress));
                params.addProperty("size", askInt("backtrail", "How many bytes?"));
            }
            case "call" -> {
                params.addProperty("target", place(functionAtCursor()));
                params.add("args", arguments(askString("backtrail", "Arguments, or - for none", "-")));
            }
            case "export_hits" -> params.addProperty("out", askFile("Export hits", "Export").getAbsolutePath());
            default -> { }
        }
        JsonObject answer = request(method, params);
        println(answer.get("text").getAsString());
        if (method.equals("hits") && answer.get("ok").getAsBoolean()) {
            bookmark(answer.getAsJsonObject("result").getAsJsonArray("counts"));
        }
    }

    private Address functionAtCursor() {
        Function function = getFunctionContaining(currentAddress);
        return function == null ? currentAddress : function.getEntryPoint();
    }

    private static String place(Address address) {
        return "0x" + Long.toHexString(address.getOffset() + BIAS);
    }

    private static JsonArray arguments(String typed) {
        JsonArray arguments = new JsonArray();
        for (String word : typed.split("[,\\s]+")) {
            if (!word.isEmpty() && !word.equals("-")) {
                arguments.add(word);
            }
        }
        return arguments;
    }

    private void bookmark(JsonArray counts) {
        for (JsonElement element : counts) {
            JsonObject hook = element.getAsJsonObject();
            Address address = toAddr(hook.get("address").getAsBigInteger().longValue() - BIAS);
            createBookmark(address, "backtrail", hook.get("count").getAsLong() + " hits");
        }
    }

    // The bridge leaves its port and token in backtrail's state folder.
    private static JsonObject findBridge() throws IOException {
        String state = System.getenv("XDG_STATE_HOME");
        Path base = state == null || state.isEmpty()
                ? Path.of(System.getProperty("user.home"), ".local", "state")
                : Path.of(state);
        Path file = base.resolve("backtrail").resolve("bridge.json");
        if (!Files.exists(file)) {
            throw new IOException("No bridge is running. Start one: backtrail bridge --kernel ELF");
        }
        return JsonParser.parseString(Files.readString(file)).getAsJsonObject();
    }

    private static JsonObject request(String method, JsonObject params) throws IOException {
        JsonObject bridge = findBridge();
        JsonObject request = new JsonObject();
        request.add("token", bridge.get("token"));
        request.addProperty("method", method);
        request.add("params", params);
        try (Socket socket = new Socket(bridge.get("host").getAsString(), bridge.get("port").getAsInt())) {
            socket.setSoTimeout(TIMEOUT_MILLISECONDS);
            socket.getOutputStream().write((request + "\n").getBytes(StandardCharsets.UTF_8));
            String line =
                new BufferedReader(new InputStreamReader(socket.getInputStream(), StandardCharsets.UTF_8)).readLine();
            if (line == null) {
                throw new IOException("The bridge closed the connection.");
            }
            return JsonParser.parseString(line).getAsJsonObject();
        }
    }
}
