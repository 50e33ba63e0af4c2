import java.io.*;
import java.util.*;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.util.Bytes;

/** Uses HBase through its own client, one command for each line of input. */
public class TableUser {
  static final byte[] FAMILY = Bytes.toBytes("f");

  public static void main(String[] args) throws Exception {
    var input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      String[] words = line.split(" ");
      // A new connection has to ask the ensemble where the master and the catalogue are.
      try (var connection = ConnectionFactory.createConnection(); var admin = connection.getAdmin()) {
        System.out.println("=> " + switch (words[0]) {
          case "create" -> create(admin, words[1], Integer.parseInt(words[2]));
          case "put" -> put(table(connection, words), Integer.parseInt(words[2]), Integer.parseInt(words[3]));
          case "scan" -> scan(table(connection, words));
          case "master" -> admin.getMaster().getPort();
          case "servers" -> admin.getRegionServers().size();
          case "catalogue" -> connection.getRegionLocator(TableName.META_TABLE_NAME)
              .getRegionLocation(new byte[0]).getPort();
          default -> throw new IllegalArgumentException(line);
        });
      } catch (Exception failure) {
        failure.printStackTrace();
        System.exit(1);
      }
    }
  }

  static Table table(Connection connection, String[] words) throws IOException {
    return connection.getTable(TableName.valueOf(words[1]));
  }

  static String create(Admin admin, String name, int regions) throws IOException {
    var splits = new byte[regions - 1][];
    for (int n = 1; n < regions; n++) splits[n - 1] = Bytes.toBytes(n * 10);
    var table = TableDescriptorBuilder.newBuilder(TableName.valueOf(name));
    admin.createTable(table.setColumnFamily(ColumnFamilyDescriptorBuilder.of(FAMILY)).build(), splits);
    return name;
  }

  static int put(Table table, int from, int to) throws IOException {
    var puts = new ArrayList<Put>();
    for (int n = from; n < to; n++) puts.add(new Put(Bytes.toBytes(n)).addColumn(FAMILY, FAMILY, Bytes.toBytes("" + n)));
    table.put(puts);
    return puts.size();
  }

  static String scan(Table table) throws IOException {
    var values = new ArrayList<String>();
    for (var row : table.getScanner(FAMILY)) values.add(Bytes.toString(row.value()));
    return String.join(",", values);
  }
}
