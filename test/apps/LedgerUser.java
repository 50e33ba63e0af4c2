import java.io.*;
import java.util.*;
import org.apache.bookkeeper.client.*;
import org.apache.bookkeeper.conf.*;

/** Uses BookKeeper through two clients, one command for each line of input. */
public class LedgerUser {
  static final BookKeeper.DigestType DIGEST = BookKeeper.DigestType.CRC32;
  static final byte[] PASSWORD = {};
  static BookKeeper writer, reader;

  public static void main(String[] args) throws Exception {
    var cluster = new ServerConfiguration().setMetadataServiceUri(args[0]);
    var settings = new ClientConfiguration().setMetadataServiceUri(args[0]).setZkTimeout(30_000);
    var input = new BufferedReader(new InputStreamReader(System.in));
    try {
      BookKeeperAdmin.initNewCluster(cluster);
      writer = new BookKeeper(settings);
      reader = new BookKeeper(settings);
      for (String line; (line = input.readLine()) != null; ) {
        String[] words = line.split(" ");
        System.out.println("=> " + switch (words[0]) {
          case "bookies" -> new BookKeeperAdmin(writer).getAvailableBookies().size();
          case "write" -> writeAndFence(Integer.parseInt(words[1]));
          case "read" -> read(Long.parseLong(words[1]));
          case "holders" -> reader.getLedgerMetadata(Long.parseLong(words[1])).get().getAllEnsembles().values();
          default -> throw new IllegalArgumentException(line);
        });
      }
    } catch (Exception failure) {
      failure.printStackTrace();
    }
    System.exit(1);
  }

  /** The reader recovers a ledger that its writer still has open. Gives its id, and the fate of one more entry. */
  static String writeAndFence(int count) throws Exception {
    var ledger = writer.createLedger(2, 2, 2, DIGEST, PASSWORD);
    for (int n = 0; n < count; n++) ledger.addEntry(("" + n).getBytes());
    reader.openLedger(ledger.getId(), DIGEST, PASSWORD).close();
    try {
      ledger.addEntry("late".getBytes());
      return ledger.getId() + " accepted";
    } catch (BKException.BKLedgerFencedException fenced) {
      return ledger.getId() + " fenced";
    }
  }

  static String read(long id) throws Exception {
    try (var ledger = reader.openLedgerNoRecovery(id, DIGEST, PASSWORD)) {
      if (!ledger.isClosed()) return "open";
      var values = new ArrayList<String>();
      for (var entry : Collections.list(ledger.readEntries(0, ledger.getLastAddConfirmed()))) {
        values.add(new String(entry.getEntry()));
      }
      return String.join(",", values);
    }
  }
}
