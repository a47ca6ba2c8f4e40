package allotter;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** Gives each recorded input to the real classes, and compares their answer with the recorded one. */
public final class Divergences {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final int PATIENCE_SECONDS = 5;

  private Divergences() {}

  /** Takes the path of a {@code divergences.jsonl}. */
  public static void main(String[] args) throws Exception {
    List<JsonNode> rows = new ArrayList<>();
    for (String line : Files.readAllLines(Path.of(args[0]))) {
      if (!line.isBlank()) {
        rows.add(JSON.readTree(line));
      }
    }
    // A call that never ends cannot be stopped, so those come last.
    rows.sort(java.util.Comparator.comparing(row -> row.get("original").isTextual()));
    int differing = 0;
    for (JsonNode row : rows) {
      JsonNode got = JSON.readTree(JSON.writeValueAsString(answer(row)));
      if (!got.equals(row.get("original"))) {
        System.out.println("DIFFERS " + row.get("id") + ": recorded " + row.get("original") + ", got " + got);
        differing++;
      }
    }
    System.out.println("divergences: " + (rows.size() - differing) + " passed, " + differing + " failed");
    System.exit(differing == 0 ? 0 : 1);
  }

  private static Object answer(JsonNode row) throws InterruptedException {
    FutureTask<Object> call = new FutureTask<>(() -> Originals.answer(row.get("format").asText(), row.get("input")));
    Thread thread = new Thread(call);
    thread.setDaemon(true);
    thread.start();
    try {
      return call.get(PATIENCE_SECONDS, TimeUnit.SECONDS);
    } catch (TimeoutException endless) {
      return "no result";
    } catch (ExecutionException failure) {
      return Map.of("exception", failure.getCause().getClass().getSimpleName());
    }
  }
}
